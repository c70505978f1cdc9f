rewardkg: 1
name: quadruped-shaped
version: 1.0.0
description: Pay for forward speed, and help with posture and effort.
environment: quadruped
provenance: {author: rewardkg}
objective:
  description: Walk forward without falling.
  metrics:
    distance: {expr: x - prev(x), over: sum, at_least: 4}
return: {kind: discounted, gamma: 0.99}
parameters:
  ride_height: {value: 0.25, unit: m}
base:
  forward: {expr: "clip(forward_vel, -1, 1)"}
shaping:
  upright: {expr: up_z, weight: 0.2}
  height: {expr: (height - ride_height) ** 2, weight: -5, sign: penalty}
  alive: {expr: "1", weight: 0.2}
  ctrl: {expr: sum(action ** 2), weight: -1e-3, sign: penalty}
constraints:
  joint_speed: {require: "max(abs(joint_vel)) <= 40", on_violation: report}
examples:
  standing:
    start: {x: 0, height: 0.25, up_z: 1, forward_vel: 0, joint_vel: 0}
    steps: [{action: 0}]
    expect: {rewards: [0.4]}
  walking:
    start: {x: 0, height: 0.25, up_z: 1, forward_vel: 0, joint_vel: 0}
    steps: [{x: 0.016, height: 0.23, forward_vel: 0.8, action: 0.5}]
    expect: {rewards: [1.196]}
preferences:
  - [walking, standing]
