# Flawed on purpose, in a way that only the simulator shows: a step forward costs more effort than it earns.
rewardkg: 1
name: quadruped-effort
version: 1.0.0
description: Reward forward speed and staying up, and penalise effort far too heavily.
environment: quadruped
provenance: {author: rewardkg}
objective:
  description: Walk forward.
  metrics:
    distance: {expr: x - prev(x), over: sum, at_least: 4}
return: {kind: discounted, gamma: 0.99}
base:
  forward: {expr: "clip(forward_vel, -1, 1)"}
shaping:
  alive: {expr: "1", weight: 0.4}
  effort: {expr: sum(action ** 2), weight: -1}
