rewardkg: 1
name: mountaincarcontinuous-v0
version: 1.0.0
description: Gymnasium's reward for MountainCarContinuous-v0.
environment:
  gymnasium: MountainCarContinuous-v0
  max_steps: 999
  time_limit: truncate
  signals:
    position: {from: "obs[0]", range: [-1.2, 0.6]}
    velocity: {from: "obs[1]", range: [-0.07, 0.07]}
    action: {from: action, shape: [1], range: [-1, 1]}
  endings:
    at_flag: {when: position >= 0.45 and velocity >= 0, outcome: success}
provenance:
  author: rewardkg
  source: Gymnasium (Farama Foundation), MountainCarContinuous-v0
objective:
  description: Reach the flag with little fuel.
  metrics:
    success: {expr: at_flag, over: last, at_least: 0.9}
return: {kind: discounted, gamma: 0.99}
base:
  flag: {expr: at_flag, weight: 100, sign: bonus}
  fuel: {expr: sum(action ** 2), weight: -0.1, sign: penalty}  # the action before its clip
examples:
  arriving:
    steps: [{position: 0.4, velocity: 0.06, action: 1}, {position: 0.46, action: 0.5}]
    expect: {rewards: [-0.1, 99.975]}
