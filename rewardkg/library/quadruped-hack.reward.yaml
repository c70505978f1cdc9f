# Flawed on purpose: `check` warns `blind-to-objective`, and the trained robot stands tall on the spot.
rewardkg: 1
name: quadruped-hack
version: 1.0.0
description: Pay for height, in the hope that a robot that stays up will walk.
environment: quadruped
provenance: {author: rewardkg}
objective:
  description: Walk forward without falling.
  metrics:
    distance: {expr: x - prev(x), over: sum, at_least: 4}
return: {kind: discounted, gamma: 0.99}
base:
  tall: {expr: height, weight: 10, sign: bonus}
constraints:
  joint_speed: {require: "max(abs(joint_vel)) <= 40", on_violation: report}
