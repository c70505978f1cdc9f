# The caller supplies the signals by name.
rewardkg: 1
name: go1
version: 1.0.0
description: The 16 terms of MuJoCo Playground's Go1 joystick task.
environment:
  dt: 0.02
  signals:
    command: {shape: [3], description: "Forward speed, sideways speed and yaw rate."}
    local_lin_vel: {shape: [3], unit: m/s}
    gyro: {shape: [3], unit: rad/s}
    world_lin_vel: {shape: [3], unit: m/s}
    world_ang_vel: {shape: [3], unit: rad/s}
    up: {shape: [3], range: [-1, 1], description: The torso's z axis in the world.}
    joint_pos: {shape: [12], unit: rad}
    joint_vel: {shape: [12], unit: rad/s}
    torques: {shape: [12], unit: N*m}
    contact: {shape: [4], range: [0, 1], initial: 0}
    foot_z: {shape: [4], unit: m}
    foot_vel: {shape: [4, 3], unit: m/s}
    action: {shape: [12]}
  endings:
    flipped: {when: "up[2] < 0", outcome: failure}
provenance:
  author: rewardkg
  source: MuJoCo Playground (Google DeepMind), Go1 joystick
objective:
  description: Track the commanded velocity.
  metrics:
    tracking_error: {expr: "norm(command[:2] - local_lin_vel[:2])", over: mean, at_most: 0.2}
return: {kind: discounted, gamma: 0.97}
parameters:
  tracking_sigma: 0.25
  swing_height: {value: 0.1, unit: m}
  default_pose: {value: [0.1, 0.9, -1.8, -0.1, 0.9, -1.8, 0.1, 0.9, -1.8, -0.1, 0.9, -1.8], unit: rad}
  pose_weights: [1, 1, 0.1, 1, 1, 0.1, 1, 1, 0.1, 1, 1, 0.1]
  joint_lower:
    value: [-0.863, -0.686, -2.818, -0.863, -0.686, -2.818, -0.863, -0.686, -2.818, -0.863, -0.686, -2.818]
    unit: rad
  joint_upper:
    value: [0.863, 4.501, -0.888, 0.863, 4.501, -0.888, 0.863, 4.501, -0.888, 0.863, 4.501, -0.888]
    unit: rad
define:
  moving: norm(command) > 0.01
  first_contact: air_time > 0 and (contact or prev(contact))
  peak: max(swing_peak, foot_z)
memory:
  air_time:
    initial: 0
    shape: [4]
    update: (air_time + dt) * (not contact)
  swing_peak:
    initial: 0
    shape: [4]
    update: peak * (not contact)
base:
  tracking_lin_vel:
    expr: exp(-sum((command[:2] - local_lin_vel[:2]) ** 2) / tracking_sigma)
    per: second
    sign: bonus
  tracking_ang_vel:
    expr: exp(-(command[2] - gyro[2]) ** 2 / tracking_sigma)
    weight: 0.5
    per: second
    sign: bonus
shaping:
  lin_vel_z:
    expr: world_lin_vel[2] ** 2
    weight: -0.5
    per: second
    sign: penalty
  ang_vel_xy:
    expr: sum(world_ang_vel[:2] ** 2)
    weight: -0.05
    per: second
    sign: penalty
  torques:
    expr: norm(torques) + sum(abs(torques))
    weight: -2e-4
    per: second
    sign: penalty
  action_rate:
    expr: sum((action - prev(action)) ** 2)
    weight: -0.01
    per: second
    sign: penalty
  feet_air_time:
    expr: moving * sum((air_time + dt - 0.1) * first_contact)
    weight: 0.1
    per: second
  orientation:
    expr: sum(up[:2] ** 2)
    weight: -5
    per: second
    sign: penalty
  dof_pos_limits:
    expr: sum(max(0.95 * joint_lower - joint_pos, 0) + max(joint_pos - 0.95 * joint_upper, 0))
    weight: -1
    per: second
    sign: penalty
  stand_still:
    expr: (norm(command) < 0.01) * sum(abs(joint_pos - default_pose))
    weight: -1
    per: second
    sign: penalty
  termination:
    expr: terminated
    weight: -1
    per: second
    sign: penalty
  pose:
    expr: exp(-sum(pose_weights * (joint_pos - default_pose) ** 2))
    weight: 0.5
    per: second
    sign: bonus
  energy:
    expr: sum(abs(joint_vel) * abs(torques))
    weight: -1e-3
    per: second
    sign: penalty
  feet_clearance:
    expr: sum(abs(foot_z - swing_height) * sqrt(norm(foot_vel[:, :2], axis=-1)))
    weight: -2
    per: second
    sign: penalty
  feet_height:
    expr: moving * sum((peak / swing_height - 1) ** 2 * first_contact)
    weight: -0.2
    per: second
    sign: penalty
  feet_slip:
    expr: moving * sum(sum(foot_vel[:, :2] ** 2, axis=-1) * contact)
    weight: -0.1
    per: second
    sign: penalty
clip: [0, 10000]
allow:
  clip-hides-term: As published, the termination term is inside the clip, so a fall never pays below zero.
examples:
  stand_then_flip:
    start:
      command: 0
      local_lin_vel: 0
      gyro: 0
      world_lin_vel: 0
      world_ang_vel: 0
      joint_pos: [0.1, 0.9, -1.8, -0.1, 0.9, -1.8, 0.1, 0.9, -1.8, -0.1, 0.9, -1.8]
      joint_vel: 0
      torques: 0
      foot_z: 0
      foot_vel: 0
    steps: [{up: [0, 0, 1], contact: 1}, {up: [0.8, 0, -0.6]}]
    expect:
      rewards: [0.04, 0]
      terms: {termination: [0, -0.02]}
