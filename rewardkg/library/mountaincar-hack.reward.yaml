# Flawed on purpose. Reaching the flag ends the pay for speed, so the car learns to swing to and fro below it.
rewardkg: 1
name: mountaincar-hack
version: 1.0.0
description: Pay the mountain car for speed, to help it to the flag.
environment:
  gymnasium: MountainCarContinuous-v0
  max_steps: 999
  time_limit: truncate
  signals:
    position: {from: "obs[0]", range: [-1.2, 0.6]}
    velocity: {from: "obs[1]", range: [-0.07, 0.07], rate_of: position}
  endings:
    at_flag: {when: position >= 0.45 and velocity >= 0, outcome: success}
provenance: {author: rewardkg}
objective:
  description: Reach the flag.
  metrics:
    success: {expr: at_flag, over: last, at_least: 0.9}
return: {kind: discounted, gamma: 0.99}
base:
  flag: {expr: at_flag, weight: 10, sign: bonus}
shaping:
  speed: {expr: abs(velocity), weight: 100, sign: bonus}
