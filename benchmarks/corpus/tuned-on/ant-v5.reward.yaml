rewardkg: 1
name: ant-v5
version: 1.0.0
environment:
  gymnasium: Ant-v5
  dt: 0.05
  max_steps: 1000
  time_limit: truncate
  parameters:
    healthy_z_range: [0.2, 1]
  signals:
    xpos: {from: env.data.body(1).xpos, shape: [3]}
    qpos: {from: env.data.qpos, shape: [15]}
    qvel: {from: env.data.qvel, shape: [14]}
    action: {from: action, shape: [8], range: [-1, 1]}
    cfrc_ext: {from: env.data.cfrc_ext, shape: [14, 6]}
    own_reward: {from: reward, kind: reward}
    obs: {from: obs, shape: [105]}
    x_position: {from: info.x_position}
    y_position: {from: info.y_position}
    distance_from_origin: {from: info.distance_from_origin}
    x_velocity: {from: info.x_velocity, initial: 0}
    y_velocity: {from: info.y_velocity, initial: 0}
    reward_forward: {from: info.reward_forward, initial: 0}
    reward_ctrl: {from: info.reward_ctrl, initial: 0}
    reward_contact: {from: info.reward_contact, initial: 0}
    reward_survive: {from: info.reward_survive, initial: 0}
  endings:
    unhealthy:
      when: not (all(isfinite(concat([qpos, qvel]))) and healthy_z_range[0] <= qpos[2] <= healthy_z_range[1])
      outcome: failure
provenance:
  author: rewardkg
  source: Imported from Ant-v5 of gymnasium 1.4.0
objective:
  description: Run forward.
  metrics:
    speed: {expr: x_velocity, over: mean, at_least: 2}
return:
  kind: discounted
  gamma: 0.99
parameters:
  forward_reward_weight: 1
  healthy_reward: 1
  ctrl_cost_weight: 0.5
  contact_cost_weight: 0.0005
  contact_force_range: [-1, 1]
define:
  contact_forces: clip(cfrc_ext, contact_force_range[0], contact_force_range[1])
base:
  forward_reward: {expr: '((xpos[:2] - prev(xpos[:2])) / dt)[0] * forward_reward_weight'}
  healthy_reward: {expr: (not unhealthy) * healthy_reward}
  control_cost: {expr: ctrl_cost_weight * sum(action ** 2), weight: -1}
  contact_cost: {expr: contact_cost_weight * sum(contact_forces ** 2), weight: -1}
