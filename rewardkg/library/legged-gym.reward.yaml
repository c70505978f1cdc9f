# The caller supplies the signals by name. The robot is ANYmal-sized: 12 joints and 4 feet.
# It departs from the original at the boundaries of episodes:
# - The original carries the last action and the last contacts across a reset. Here an episode starts with neither.
# - When a fall and a time-out coincide, the original charges nothing. Here the fall counts, and `termination` applies.
rewardkg: 1
name: legged-gym
version: 1.0.0
description: The 19 terms of legged_gym, with its default weights.
environment:
  dt: 0.02
  signals:
    command: {shape: [3], description: "Forward speed, sideways speed and yaw rate."}
    lin_vel: {shape: [3], unit: m/s, description: In the base frame.}
    ang_vel: {shape: [3], unit: rad/s, description: In the base frame.}
    gravity: {shape: [3], range: [-1, 1], description: Its direction in the base frame.}
    base_z: {unit: m}
    terrain: {shape: [187], unit: m, description: Heights sampled around the base.}
    dof_pos: {shape: [12], unit: rad}
    dof_vel: {shape: [12], unit: rad/s, initial: 0}
    torques: {shape: [12], unit: N*m}
    foot_forces: {shape: [4, 3], unit: N, initial: 0}
    body_forces: {shape: [8, 3], unit: N, description: On the penalised bodies.}
    action: {shape: [12]}
  endings:
    fell: {when: terminated, outcome: failure}
provenance:
  author: rewardkg
  source: legged_gym (Rudin, Hoeller, Reist and Hutter, ETH Zurich and NVIDIA)
objective:
  description: Track the commanded velocity.
  metrics:
    tracking_error: {expr: "norm(command[:2] - lin_vel[:2])", over: mean, at_most: 0.2}
return: {kind: discounted, gamma: 0.99}
# The pose and the limits are placeholders: put in your robot's before you switch their terms on.
parameters:
  tracking_sigma: 0.25
  height_target: {value: 1, unit: m}
  default_pose: {value: [0, 0.4, -0.8, 0, -0.4, 0.8, 0, 0.4, -0.8, 0, -0.4, 0.8], unit: rad}
  dof_lower: {value: -1.5, unit: rad}
  dof_upper: {value: 1.5, unit: rad}
  max_dof_vel: {value: 20, unit: rad/s}
  max_torque: {value: 80, unit: N*m}
  max_contact_force: {value: 100, unit: N}
define:
  command_speed: norm(command[:2])
  contact: foot_forces[:, 2] > 1
  touching: contact or prev(contact)
  first_contact: air_time > 0 and touching
memory:
  air_time:
    initial: 0
    shape: [4]
    update: (air_time + dt) * (not touching)
base:
  tracking_lin_vel:
    expr: exp(-sum((command[:2] - lin_vel[:2]) ** 2) / tracking_sigma)
    per: second
    sign: bonus
  tracking_ang_vel:
    expr: exp(-(command[2] - ang_vel[2]) ** 2 / tracking_sigma)
    weight: 0.5
    per: second
    sign: bonus
shaping:
  lin_vel_z:
    expr: lin_vel[2] ** 2
    weight: -2
    per: second
    sign: penalty
  ang_vel_xy:
    expr: sum(ang_vel[:2] ** 2)
    weight: -0.05
    per: second
    sign: penalty
  torques:
    expr: sum(torques ** 2)
    weight: -1e-5
    per: second
    sign: penalty
  dof_acc:
    expr: sum(((prev(dof_vel) - dof_vel) / dt) ** 2)
    weight: -2.5e-7
    per: second
    sign: penalty
  action_rate:
    expr: sum((action - prev(action)) ** 2)
    weight: -0.01
    per: second
    sign: penalty
  collision:
    expr: sum(norm(body_forces, axis=-1) > 0.1)
    weight: -1
    per: second
    sign: penalty
  feet_air_time:
    expr: (command_speed > 0.1) * sum((air_time + dt - 0.5) * first_contact)
    weight: 1
    per: second
  orientation:
    expr: sum(gravity[:2] ** 2)
    weight: 0
    per: second
    sign: penalty
  dof_pos_limits:
    expr: sum(max(dof_lower - dof_pos, 0) + max(dof_pos - dof_upper, 0))
    weight: 0
    per: second
    sign: penalty
  stand_still:
    expr: (command_speed < 0.1) * sum(abs(dof_pos - default_pose))
    weight: 0
    per: second
    sign: penalty
  termination:
    expr: fell
    weight: 0
    per: second
    sign: penalty
    after_clip: true
  base_height:
    expr: (mean(base_z - terrain) - height_target) ** 2
    weight: 0
    per: second
    sign: penalty
  dof_vel:
    expr: sum(dof_vel ** 2)
    weight: 0
    per: second
    sign: penalty
  dof_vel_limits:
    expr: sum(clip(abs(dof_vel) - max_dof_vel, 0, 1))
    weight: 0
    per: second
    sign: penalty
  torque_limits:
    expr: sum(max(abs(torques) - max_torque, 0))
    weight: 0
    per: second
    sign: penalty
  feet_contact_forces:
    expr: sum(max(norm(foot_forces, axis=-1) - max_contact_force, 0))
    weight: 0
    per: second
    sign: penalty
  stumble:
    expr: any(norm(foot_forces[:, :2], axis=-1) > 5 * abs(foot_forces[:, 2]))
    weight: 0
    per: second
    sign: penalty
clip: [0, null]
examples:
  one_stride:
    start: {command: [1, 0, 0], lin_vel: [1, 0, 0], ang_vel: 0, torques: 0, body_forces: 0}
    steps:
      - {foot_forces: 0}
      - {}
      - {foot_forces: [[0, 0, 50], [0, 0, 0], [0, 0, 0], [0, 0, 0]]}
    expect:
      rewards: [0.03, 0.03, 0.0212]
      terms: {feet_air_time: [0, 0, -0.0088]}
