rewardkg: 1
name: humanoid-v5
version: 1.0.0
environment:
  gymnasium: Humanoid-v5
  dt: 0.015
  max_steps: 1000
  time_limit: truncate
  parameters:
    healthy_z_range: [1, 2]
  signals:
    xipos: {from: env.data.xipos, shape: [14, 3]}
    qpos: {from: env.data.qpos, shape: [24]}
    ctrl: {from: env.data.ctrl, shape: [17]}
    cfrc_ext: {from: env.data.cfrc_ext, shape: [14, 6]}
    own_reward: {from: reward, kind: reward}
    obs: {from: obs, shape: [348]}
    action: {from: action, shape: [17], range: [-0.4, 0.4]}
    x_position: {from: info.x_position}
    y_position: {from: info.y_position}
    tendon_length: {from: info.tendon_length, shape: [2]}
    tendon_velocity: {from: info.tendon_velocity, shape: [2]}
    distance_from_origin: {from: info.distance_from_origin}
    x_velocity: {from: info.x_velocity, initial: 0}
    y_velocity: {from: info.y_velocity, initial: 0}
    reward_survive: {from: info.reward_survive, initial: 0}
    reward_forward: {from: info.reward_forward, initial: 0}
    reward_ctrl: {from: info.reward_ctrl, initial: 0}
    reward_contact: {from: info.reward_contact, initial: 0}
  endings:
    unhealthy: {when: 'not healthy_z_range[0] < qpos[2] < healthy_z_range[1]', outcome: failure}
provenance:
  author: rewardkg
  source: Imported from Humanoid-v5 of gymnasium 1.4.0
objective:
  description: Run forward.
  metrics:
    speed: {expr: x_velocity, over: mean, at_least: 1}
return:
  kind: discounted
  gamma: 0.99
parameters:
  forward_reward_weight: 1.25
  body_mass: [0, 8.907462370478262, 2.261946710584651, 6.616194128460103, 4.751750928806242, 2.7556961671836424, 1.7671458676442586, 4.751750928806242, 2.7556961671836424, 1.7671458676442586, 1.6610804848382084, 1.2295401928310803, 1.6610804848382084, 1.2295401928310803]
  healthy_reward: 5
  ctrl_cost_weight: 0.1
  contact_cost_weight: 5e-07
define:
  mass_center: (sum(body_mass * transpose(xipos, [1, 0]), axis=-1) / sum(body_mass))[:2]
base:
  forward_reward: {expr: 'forward_reward_weight * ((mass_center - prev(mass_center)) / dt)[0]'}
  healthy_reward: {expr: (not unhealthy) * healthy_reward}
  control_cost: {expr: ctrl_cost_weight * sum(ctrl ** 2), weight: -1}
  contact_cost: {expr: 'min(contact_cost_weight * sum(cfrc_ext ** 2), 10)', weight: -1}
