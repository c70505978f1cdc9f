rewardkg: 1
name: quadruped-curriculum
version: 1.0.0
description: The shaped reward, with forward speed unpaid for the first half of training.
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
  forward:
    expr: clip(forward_vel, -1, 1)
    weight: {schedule: {0: 0, 0.5: 1}}
shaping:
  upright: {expr: up_z, weight: 0.2}
  height: {expr: (height - ride_height) ** 2, weight: -5, sign: penalty}
  alive: {expr: "1", weight: 0.2}
  ctrl: {expr: sum(action ** 2), weight: -1e-3, sign: penalty}
constraints:
  joint_speed: {require: "max(abs(joint_vel)) <= 40", on_violation: report}
examples:
  early:
    progress: 0.25
    start: {height: 0.25, up_z: 1, joint_vel: 0}
    steps: [{forward_vel: 0.8}]
    expect: {rewards: [0.4]}
  late:
    progress: 0.5
    start: {height: 0.25, up_z: 1, joint_vel: 0}
    steps: [{forward_vel: 0.8}]
    expect: {rewards: [1.2]}
