rewardkg: 1
name: mjlab-velocity-rough-unitree-go1
version: 1.0.0
environment:
  mjlab: Mjlab-Velocity-Rough-Unitree-Go1
  dt: 0.02
  max_steps: 1000
  time_limit: truncate
  parameters:
    illegal_contact_force_threshold: 10
  signals:
    command: {from: 'env.command_manager["twist"].command', shape: [3]}
    root_link_lin_vel_b: {from: 'env.scene["robot"].data.root_link_lin_vel_b', shape: [3], frame: body}
    root_link_ang_vel_b: {from: 'env.scene["robot"].data.root_link_ang_vel_b', shape: [3], frame: body}
    upright: {from: 'reward["upright"]', kind: reward}
    joint_pos:
      from: env.scene["robot"].data.joint_pos
      shape: [12]
      labels: &joint_pos_labels [FR_hip_joint, FR_thigh_joint, FR_calf_joint, FL_hip_joint, FL_thigh_joint, FL_calf_joint, RR_hip_joint, RR_thigh_joint, RR_calf_joint, RL_hip_joint, RL_thigh_joint, RL_calf_joint]
      range: [[-1.3, 1.3], [-1.99, 5.8], [-3.31, -0.4], [-1.3, 1.3], [-1.99, 5.8], [-3.31, -0.4], [-1.3, 1.3], [-1.99, 5.8], [-3.31, -0.4], [-1.3, 1.3], [-1.99, 5.8], [-3.31, -0.4]]
    default_joint_pos:
      from: env.scene["robot"].data.default_joint_pos
      shape: [12]
      labels: *joint_pos_labels
    body_link_ang_vel_w:
      from: env.scene["robot"].data.body_link_ang_vel_w
      shape: [13, 3]
      labels: [trunk, FR_hip, FR_thigh, FR_calf, FL_hip, FL_thigh, FL_calf, RR_hip, RR_thigh, RR_calf, RL_hip, RL_thigh, RL_calf]
      frame: world
    root_angmom: {from: 'env.scene["robot/root_angmom"].data', shape: [3]}
    soft_joint_pos_limits:
      from: env.scene["robot"].data.soft_joint_pos_limits
      shape: [12, 2]
      labels: *joint_pos_labels
    action: {from: action, shape: [12]}
    current_air_time:
      from: env.scene["feet_ground_contact"].data.current_air_time
      shape: [4]
      labels: &current_air_time_labels [FR_foot_collision, FL_foot_collision, RR_foot_collision, RL_foot_collision]
      range: [0, null]
    scan_heights: {from: 'env.scene["foot_height_scan"].data.heights', shape: [4]}
    site_lin_vel_w:
      from: env.scene["robot"].data.site_lin_vel_w
      shape: [6, 3]
      labels: [head, imu, FR, FL, RR, RL]
      frame: world
    contact_found:
      from: env.scene["feet_ground_contact"].data.found
      shape: [4]
      labels: *current_air_time_labels
      range: [0, null]
    first_contact:
      from: env.scene["feet_ground_contact"].first_contact
      shape: [4]
      labels: *current_air_time_labels
      range: [0, 1]
    contact_force:
      from: env.scene["feet_ground_contact"].data.force
      shape: [4, 3]
      labels: *current_air_time_labels
    self_collision_force_history:
      from: env.scene["self_collision"].data.force_history
      shape: [1, 4, 3]
      labels: [trunk]
    shank_ground_touch_force_history:
      from: env.scene["shank_ground_touch"].data.force_history
      shape: [8, 4, 3]
      labels: [FR_calf_collision1, FR_calf_collision2, FL_calf_collision1, FL_calf_collision2, RR_calf_collision1, RR_calf_collision2, RL_calf_collision1, RL_calf_collision2]
    trunk_ground_touch_force_history:
      from: env.scene["trunk_ground_touch"].data.force_history
      shape: [2, 4, 3]
      labels: [trunk_collision, head_collision]
    thigh_ground_touch_force_history:
      from: env.scene["thigh_ground_touch"].data.force_history
      shape: [12, 4, 3]
      labels: [FR_thigh_collision1, FR_thigh_collision2, FR_thigh_collision3, FL_thigh_collision1, FL_thigh_collision2, FL_thigh_collision3, RR_thigh_collision1, RR_thigh_collision2, RR_thigh_collision3, RL_thigh_collision1, RL_thigh_collision2, RL_thigh_collision3]
  endings:
    illegal_contact:
      when: any(any(norm(thigh_ground_touch_force_history, axis=-1) > illegal_contact_force_threshold, axis=-1))
      outcome: failure
provenance:
  author: rewardkg
  source: Imported from Mjlab-Velocity-Rough-Unitree-Go1 of mjlab 1.6.1 (Apache-2.0)
objective:
  description: 'TODO: say what the policy should do, and add `metrics` with targets that measure it.'
return:
  kind: discounted
  gamma: 0.99
parameters:
  track_linear_velocity_std: 0.5
  track_angular_velocity_std: 0.7071067811865476
  pose_std_standing: {like: joint_pos, values: {'*_calf_joint': 0.1, '*': 0.05}}
  pose_walking_threshold: 0.05
  pose_std_walking: {like: joint_pos, values: {'*_calf_joint': 0.6, '*': 0.3}}
  pose_running_threshold: 1.5
  pose_std_running: {like: joint_pos, values: {'*_calf_joint': 0.6, '*': 0.3}}
  air_time_threshold_min: 0.05
  air_time_threshold_max: 0.5
  air_time_command_threshold: 0.5
  foot_clearance_target_height: 0.1
  foot_clearance_command_threshold: 0.05
  foot_swing_height_target_height: 0.1
  foot_swing_height_command_threshold: 0.05
  foot_slip_command_threshold: 0.05
  soft_landing_command_threshold: 0.05
  self_collisions_force_threshold: 10
  shank_collision_force_threshold: 10
  trunk_head_collision_force_threshold: 10
define:
  lin_vel_error: sum((command[:2] - root_link_lin_vel_b[:2]) ** 2) + root_link_lin_vel_b[2] ** 2
  ang_vel_error: (command[2] - root_link_ang_vel_b[2]) ** 2 + sum(root_link_ang_vel_b[:2] ** 2)
  total_speed: norm(command[:2]) + abs(command[2])
  standing_mask: total_speed < pose_walking_threshold
  walking_mask: total_speed >= pose_walking_threshold and total_speed < pose_running_threshold
  running_mask: total_speed >= pose_running_threshold
  pose_std: pose_std_standing * standing_mask + pose_std_walking * walking_mask + pose_std_running * running_mask
  out_of_limits: -min(joint_pos - soft_joint_pos_limits[:, 0], 0)
  in_range: current_air_time > air_time_threshold_min and current_air_time < air_time_threshold_max
  vel_norm: norm(site_lin_vel_w[['FR', 'FL', 'RR', 'RL']][:, :2], axis=-1)
  foot_clearance_cost: sum(abs(scan_heights - foot_clearance_target_height) * vel_norm)
  new_peak_heights: where(contact_found == 0, max(peak_heights, scan_heights), peak_heights)
  foot_swing_height_error: new_peak_heights / foot_swing_height_target_height - 1
  foot_swing_height_active: total_speed > foot_swing_height_command_threshold
  vel_xy_norm_sq: vel_norm ** 2
  soft_landing_cost: sum(norm(contact_force, axis=-1) * first_contact)
  self_collisions_force_mag: norm(self_collision_force_history, axis=-1)
  shank_collision_force_mag: norm(shank_ground_touch_force_history, axis=-1)
  force_mag: norm(trunk_ground_touch_force_history, axis=-1)
memory:
  peak_heights: {shape: [4], update: 'where(first_contact, 0, new_peak_heights)'}
base:
  track_linear_velocity:
    expr: exp(-lin_vel_error / track_linear_velocity_std ** 2)
    weight: 2
    per: second
  track_angular_velocity:
    expr: exp(-ang_vel_error / track_angular_velocity_std ** 2)
    weight: 2
    per: second
  upright:
    expr: upright
    per: second
    description: Opaque, because `linalg_eigh` has no counterpart in a spec (terrain_utils.py, line 52).
  pose: {expr: exp(-mean((joint_pos - default_joint_pos) ** 2 / pose_std ** 2)), per: second}
  body_ang_vel: {expr: "sum(body_link_ang_vel_w['trunk', :2] ** 2)", weight: 0, per: second}
  angular_momentum: {expr: sum(root_angmom ** 2), weight: 0, per: second}
  dof_pos_limits:
    expr: sum(out_of_limits + max(joint_pos - soft_joint_pos_limits[:, 1], 0))
    weight: -1
    per: second
  action_rate_l2: {expr: sum((action - prev(action)) ** 2), weight: -0.1, per: second}
  air_time: {expr: sum(in_range) * (total_speed > air_time_command_threshold), weight: 0, per: second}
  foot_clearance:
    expr: foot_clearance_cost * (total_speed > foot_clearance_command_threshold)
    weight: -2
    per: second
  foot_swing_height:
    expr: sum(foot_swing_height_error ** 2 * first_contact) * foot_swing_height_active
    weight: -0.25
    per: second
    description: The original keeps `peak_heights` across a reset. Memory starts afresh.
  foot_slip:
    expr: sum(vel_xy_norm_sq * (contact_found > 0)) * (total_speed > foot_slip_command_threshold)
    weight: -0.1
    per: second
  soft_landing:
    expr: soft_landing_cost * (total_speed > soft_landing_command_threshold)
    weight: -1e-05
    per: second
  self_collisions:
    expr: sum(any(self_collisions_force_mag > self_collisions_force_threshold, axis=0))
    weight: -0.1
    per: second
  shank_collision:
    expr: sum(any(shank_collision_force_mag > shank_collision_force_threshold, axis=0))
    weight: -0.1
    per: second
  trunk_head_collision:
    expr: sum(any(force_mag > trunk_head_collision_force_threshold, axis=0))
    weight: -0.1
    per: second
