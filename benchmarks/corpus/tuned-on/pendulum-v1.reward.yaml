rewardkg: 1
name: pendulum-v1
version: 1.0.0
environment:
  gymnasium: Pendulum-v1
  dt: 0.05
  max_steps: 200
  time_limit: truncate
  signals:
    th: {from: 'env.state[0]'}
    thdot: {from: 'env.state[1]'}
    action: {from: action, shape: [1], range: [-2, 2]}
    own_reward: {from: reward, kind: reward}
    obs: {from: obs, shape: [3], range: [[-1, 1], [-1, 1], [-8, 8]]}
provenance:
  author: rewardkg
  source: Imported from Pendulum-v1 of gymnasium 1.4.0
objective:
  description: Swing up and stay.
  metrics:
    upright: {expr: cos(th), over: mean, at_least: 0.7}
return:
  kind: discounted
  gamma: 0.99
parameters:
  max_torque: 2
base:
  angle_normalize_penalty: {expr: ((prev(th) + pi) % (2 * pi) - pi) ** 2, weight: -1}
  thdot_penalty: {expr: prev(thdot) ** 2, weight: -0.1}
  u_penalty: {expr: 'clip(action, -max_torque, max_torque)[0] ** 2', weight: -0.001}
