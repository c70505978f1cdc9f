rewardkg: 1
name: goal-reaching
version: 1.0.0
description: A sparse goal-conditioned reward, which `score` can relabel in hindsight.
environment:
  max_steps: 50
  time_limit: truncate
  signals:
    achieved: {from: obs.achieved_goal, shape: [3], unit: m}
    desired: {from: obs.desired_goal, shape: [3], unit: m}
  endings: {}
provenance:
  author: rewardkg
  source: Hindsight Experience Replay (Andrychowicz et al., 2017)
objective:
  description: Bring the hand to the goal and keep it there.
  metrics:
    success: {expr: gap <= radius, over: last, at_least: 0.9}
return: {kind: discounted, gamma: 0.98}
parameters:
  radius: {value: 0.05, unit: m}
define:
  gap: norm(achieved - desired)
base:
  away: {expr: gap > radius, weight: -1, sign: penalty}
examples:
  reaching:
    start: {desired: [0.3, 0.4, 0]}
    steps: [{achieved: 0}, {achieved: [0.3, 0.36, 0]}]
    expect: {rewards: [-1, 0]}
