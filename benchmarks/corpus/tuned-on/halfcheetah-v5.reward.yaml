rewardkg: 1
name: halfcheetah-v5
version: 1.0.0
environment:
  gymnasium: HalfCheetah-v5
  dt: 0.05
  max_steps: 1000
  time_limit: truncate
  signals:
    x_position: {from: 'env.data.qpos[0]'}
    action: {from: action, shape: [6], range: [-1, 1]}
    own_reward: {from: reward, kind: reward}
    obs: {from: obs, shape: [17]}
    info_x_position: {from: info.x_position}
    x_velocity: {from: info.x_velocity, initial: 0}
    reward_forward: {from: info.reward_forward, initial: 0}
    reward_ctrl: {from: info.reward_ctrl, initial: 0}
provenance:
  author: rewardkg
  source: Imported from HalfCheetah-v5 of gymnasium 1.4.0
objective:
  description: Run forward.
  metrics:
    speed: {expr: x_velocity, over: mean, at_least: 3}
return:
  kind: discounted
  gamma: 0.99
parameters:
  forward_reward_weight: 1
  ctrl_cost_weight: 0.1
base:
  forward_reward: {expr: forward_reward_weight * ((x_position - prev(x_position)) / dt)}
  control_cost: {expr: ctrl_cost_weight * sum(action ** 2), weight: -1}
