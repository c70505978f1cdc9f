rewardkg: 1
name: halfcheetah-v5
version: 1.0.0
description: Gymnasium's reward for HalfCheetah-v5.
environment:
  gymnasium: HalfCheetah-v5
  dt: 0.05
  max_steps: 1000
  time_limit: truncate
  signals:
    x_velocity: {from: info.x_velocity, unit: m/s}
    action: {from: action, shape: [6], range: [-1, 1]}
  endings: {}
provenance:
  author: rewardkg
  source: Gymnasium (Farama Foundation), HalfCheetah-v5
objective:
  description: Run forward.
  metrics:
    distance: {expr: x_velocity * dt, over: sum, at_least: 100}
return: {kind: discounted, gamma: 0.99}
base:
  forward: {expr: x_velocity}
shaping:
  control: {expr: sum(action ** 2), weight: -0.1, sign: penalty}  # the action before its clip
examples:
  running:
    steps: [{x_velocity: 2, action: 0.2}]
    expect: {rewards: [1.976]}
