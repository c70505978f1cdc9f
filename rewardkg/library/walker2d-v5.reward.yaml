rewardkg: 1
name: walker2d-v5
version: 1.0.0
description: Gymnasium's reward for Walker2d-v5.
environment:
  gymnasium: Walker2d-v5
  dt: 0.008
  max_steps: 1000
  time_limit: truncate
  signals:
    x_velocity: {from: info.x_velocity, unit: m/s}
    z: {from: "obs[0]", unit: m}
    angle: {from: "obs[1]", unit: rad}
    action: {from: action, shape: [6], range: [-1, 1]}
  endings:
    unhealthy:
      when: not (0.8 < z < 2 and abs(angle) < 1)
      outcome: failure
provenance:
  author: rewardkg
  source: Gymnasium (Farama Foundation), Walker2d-v5
objective:
  description: Run forward.
  metrics:
    distance: {expr: x_velocity * dt, over: sum, at_least: 10}
return: {kind: discounted, gamma: 0.99}
base:
  forward: {expr: x_velocity}
shaping:
  healthy: {expr: not unhealthy, sign: bonus}  # 0 on the step that ends the episode
  control: {expr: sum(action ** 2), weight: -0.001, sign: penalty}  # the action before its clip
examples:
  run_then_fall:
    start: {z: 1.25, angle: 0}
    steps: [{x_velocity: 2, action: 0.2}, {angle: 1.1}]
    expect: {rewards: [2.99976, 1.99976]}
