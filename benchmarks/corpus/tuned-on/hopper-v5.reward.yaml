rewardkg: 1
name: hopper-v5
version: 1.0.0
environment:
  gymnasium: Hopper-v5
  dt: 0.008
  max_steps: 1000
  time_limit: truncate
  parameters:
    healthy_state_range: [-100, 100]
    healthy_angle_range: [-0.2, 0.2]
  signals:
    x_position: {from: 'env.data.qpos[0]'}
    qpos: {from: env.data.qpos, shape: [6]}
    qvel: {from: env.data.qvel, shape: [6]}
    z: {from: 'env.data.qpos[1]'}
    angle: {from: 'env.data.qpos[2]'}
    action: {from: action, shape: [3], range: [-1, 1]}
    own_reward: {from: reward, kind: reward}
    obs: {from: obs, shape: [11]}
    info_x_position: {from: info.x_position}
    z_distance_from_origin: {from: info.z_distance_from_origin}
    x_velocity: {from: info.x_velocity, initial: 0}
    reward_forward: {from: info.reward_forward, initial: 0}
    reward_ctrl: {from: info.reward_ctrl, initial: 0}
    reward_survive: {from: info.reward_survive, initial: 0}
  endings:
    unhealthy:
      when: not (all(healthy_state_range[0] < concat([qpos, qvel])[2:] < healthy_state_range[1]) and 0.7 < z and (healthy_angle_range[0] < angle < healthy_angle_range[1]))
      outcome: failure
provenance:
  author: rewardkg
  source: Imported from Hopper-v5 of gymnasium 1.4.0
objective:
  description: Run forward.
  metrics:
    speed: {expr: x_velocity, over: mean, at_least: 1}
return:
  kind: discounted
  gamma: 0.99
parameters:
  forward_reward_weight: 1
  healthy_reward: 1
  ctrl_cost_weight: 0.001
base:
  forward_reward: {expr: forward_reward_weight * ((x_position - prev(x_position)) / dt)}
  healthy_reward: {expr: (not unhealthy) * healthy_reward}
  control_cost: {expr: ctrl_cost_weight * sum(action ** 2), weight: -1}
