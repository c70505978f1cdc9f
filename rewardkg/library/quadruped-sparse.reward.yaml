rewardkg: 1
name: quadruped-sparse
version: 1.0.0
description: Pay 1 for each step at walking speed, and nothing else.
environment: quadruped
provenance: {author: rewardkg}
objective:
  description: Walk forward without falling.
  metrics:
    distance: {expr: x - prev(x), over: sum, at_least: 4}
return: {kind: discounted, gamma: 0.99}
parameters:
  walking_speed: {value: 0.4, unit: m/s}
base:
  walking: {expr: forward_vel >= walking_speed, sign: bonus}
constraints:
  joint_speed: {require: "max(abs(joint_vel)) <= 40", on_violation: report}
examples:
  speeding_up:
    start: {height: 0.25, up_z: 1, joint_vel: 0}
    steps: [{forward_vel: 0.39}, {forward_vel: 0.4}]
    expect: {rewards: [0, 1]}
