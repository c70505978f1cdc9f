rewardkg: 1
name: ant-v5
version: 1.0.0
description: Gymnasium's reward for Ant-v5.
environment:
  gymnasium: Ant-v5
  dt: 0.05
  max_steps: 1000
  time_limit: truncate
  signals:
    x_velocity: {from: info.x_velocity, unit: m/s}
    z: {from: "obs[0]", unit: m}
    state: {from: "obs[0:27]", shape: [27]}
    contact_forces: {from: "obs[27:105]", shape: [78]}
    action: {from: action, shape: [8], range: [-1, 1]}
  endings:
    unhealthy:
      when: not (0.2 <= z <= 1 and all(isfinite(state)))
      outcome: failure
provenance:
  author: rewardkg
  source: Gymnasium (Farama Foundation), Ant-v5
objective:
  description: Run forward.
  metrics:
    distance: {expr: x_velocity * dt, over: sum, at_least: 50}
return: {kind: discounted, gamma: 0.99}
base:
  forward: {expr: x_velocity}
shaping:
  healthy: {expr: not unhealthy, sign: bonus}  # 0 on the step that ends the episode
  control: {expr: sum(action ** 2), weight: -0.5, sign: penalty}  # the action before its clip
  contact: {expr: "sum(clip(contact_forces, -1, 1) ** 2)", weight: -5e-4, sign: penalty}
examples:
  run_then_fall:
    start: {z: 0.6, state: 0, contact_forces: 2}
    steps: [{x_velocity: 2, action: 0.2}, {z: 1.1}]
    expect: {rewards: [2.801, 1.801]}
