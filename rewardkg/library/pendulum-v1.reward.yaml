rewardkg: 1
name: pendulum-v1
version: 1.0.0
description: Gymnasium's reward for Pendulum-v1.
environment:
  gymnasium: Pendulum-v1
  dt: 0.05
  max_steps: 200
  time_limit: truncate
  signals:
    cos_angle: {from: "obs[0]", range: [-1, 1]}
    sin_angle: {from: "obs[1]", range: [-1, 1]}
    speed: {from: "obs[2]", unit: rad/s, range: [-8, 8]}
    action: {from: action, shape: [1], unit: N*m, range: [-2, 2]}
  endings: {}
provenance:
  author: rewardkg
  source: Gymnasium (Farama Foundation), Pendulum-v1
objective:
  description: Swing the pendulum up and hold it there.
  metrics:
    time_upright: {expr: cos_angle > 0.95, over: mean, at_least: 0.6}
return: {kind: discounted, gamma: 0.95}
define:
  angle: atan2(sin_angle, cos_angle)
# Pendulum scores the state before the step, and the action after its clip.
base:
  tilt: {expr: prev(angle) ** 2, weight: -1, sign: penalty}
  speed: {expr: prev(speed) ** 2, weight: -0.1, sign: penalty}
  torque: {expr: "sum(clip(action, -2, 2) ** 2)", weight: -0.001, sign: penalty}
examples:
  from_level:
    start: {cos_angle: 0, sin_angle: 1, speed: 2}
    steps: [{cos_angle: 1, sin_angle: 0, speed: 0, action: 3}, {action: 0}]
    expect: {rewards: [-2.8714011, 0]}
