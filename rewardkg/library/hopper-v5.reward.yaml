rewardkg: 1
name: hopper-v5
version: 1.0.0
description: Gymnasium's reward for Hopper-v5.
environment:
  gymnasium: Hopper-v5
  dt: 0.008
  max_steps: 1000
  time_limit: truncate
  signals:
    x_velocity: {from: info.x_velocity, unit: m/s}
    z: {from: "obs[0]", unit: m}
    angle: {from: "obs[1]", unit: rad}
    state: {from: "obs[1:11]", shape: [10], description: "Joint angles, and speeds clipped to 10."}
    action: {from: action, shape: [3], range: [-1, 1]}
  endings:
    unhealthy:
      when: not (z > 0.7 and abs(angle) < 0.2 and all(abs(state) < 100))
      outcome: failure
provenance:
  author: rewardkg
  source: Gymnasium (Farama Foundation), Hopper-v5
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
    start: {z: 1.25, angle: 0, state: 0}
    steps: [{x_velocity: 2, action: 0.2}, {z: 0.6}]
    expect: {rewards: [2.99988, 1.99988]}
