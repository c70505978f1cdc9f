rewardkg: 1
name: humanoid-v5
version: 1.0.0
description: Gymnasium's reward for Humanoid-v5.
environment:
  gymnasium: Humanoid-v5
  dt: 0.015
  max_steps: 1000
  time_limit: truncate
  signals:
    x_velocity: {from: info.x_velocity, unit: m/s}
    z: {from: "obs[0]", unit: m}
    contact_forces: {from: "obs[270:348]", shape: [78]}
    action: {from: action, shape: [17], range: [-0.4, 0.4]}
  endings:
    unhealthy:
      when: not 1 < z < 2
      outcome: failure
provenance:
  author: rewardkg
  source: Gymnasium (Farama Foundation), Humanoid-v5
objective:
  description: Run forward.
  metrics:
    distance: {expr: x_velocity * dt, over: sum, at_least: 10}
return: {kind: discounted, gamma: 0.99}
base:
  forward: {expr: x_velocity, weight: 1.25}
shaping:
  healthy: {expr: not unhealthy, weight: 5, sign: bonus}  # 0 on the step that ends the episode
  control: {expr: sum(action ** 2), weight: -0.1, sign: penalty}  # the action before its clip
  contact: {expr: "min(5e-7 * sum(contact_forces ** 2), 10)", weight: -1, sign: penalty}
examples:
  run_then_fall:
    start: {z: 1.4, contact_forces: 10}
    steps: [{x_velocity: 2, action: 0.2}, {z: 0.9}]
    expect: {rewards: [7.4281, 2.4281]}
