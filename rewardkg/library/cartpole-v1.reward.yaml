rewardkg: 1
name: cartpole-v1
version: 1.0.0
description: Gymnasium's reward for CartPole-v1.
environment:
  gymnasium: CartPole-v1
  dt: 0.02
  max_steps: 500
  time_limit: truncate
  signals:
    x: {from: "obs[0]", unit: m, range: [-4.8, 4.8]}
    angle: {from: "obs[2]", unit: rad, range: [-0.42, 0.42]}
  endings:
    dropped: {when: abs(angle) > 12 * pi / 180, outcome: failure}
    off_track: {when: abs(x) > 2.4, outcome: failure}
provenance:
  author: rewardkg
  source: Gymnasium (Farama Foundation), CartPole-v1
objective:
  description: Keep the pole up for the whole episode.
  metrics:
    steps: {expr: 1, over: sum, at_least: 475}
    worst_angle: {expr: abs(angle), over: max, at_most: 0.2}
return: {kind: discounted, gamma: 0.99}
base:
  alive: {expr: 1, sign: bonus}  # also on the step that fails
examples:
  toppling:
    steps: [{x: 0, angle: 0.1}, {angle: 0.3}]
    expect: {rewards: [1, 1]}
