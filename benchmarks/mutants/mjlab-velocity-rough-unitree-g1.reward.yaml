rewardkg: 1
name: mjlab-velocity-rough-unitree-g1
version: 1.0.0
environment:
  mjlab: Mjlab-Velocity-Rough-Unitree-G1
  dt: 0.02
  max_steps: 1000
  time_limit: truncate
  parameters:
    fell_over_limit_angle: 1.2217304763960306
  signals:
    command: {from: 'env.command_manager["twist"].command', shape: [3]}
    root_link_lin_vel_b: {from: 'env.scene["robot"].data.root_link_lin_vel_b', shape: [3], frame: body}
    root_link_ang_vel_b: {from: 'env.scene["robot"].data.root_link_ang_vel_b', shape: [3], frame: body}
    body_link_quat_w:
      from: env.scene["robot"].data.body_link_quat_w
      shape: [30, 4]
      labels: &body_link_quat_w_labels [pelvis, left_hip_pitch_link, left_hip_roll_link, left_hip_yaw_link, left_knee_link, left_ankle_pitch_link, left_ankle_roll_link, right_hip_pitch_link, right_hip_roll_link, right_hip_yaw_link, right_knee_link, right_ankle_pitch_link, right_ankle_roll_link, waist_yaw_link, waist_roll_link, torso_link, left_shoulder_pitch_link, left_shoulder_roll_link, left_shoulder_yaw_link, left_elbow_link, left_wrist_roll_link, left_wrist_pitch_link, left_wrist_yaw_link, right_shoulder_pitch_link, right_shoulder_roll_link, right_shoulder_yaw_link, right_elbow_link, right_wrist_roll_link, right_wrist_pitch_link, right_wrist_yaw_link]
      frame: world
      range: [-1, 1]
    gravity_vec_w: {from: 'env.scene["robot"].data.gravity_vec_w', shape: [3], frame: world, range: [-1, 1]}
    joint_pos:
      from: env.scene["robot"].data.joint_pos
      shape: [29]
      labels: &joint_pos_labels [left_hip_pitch_joint, left_hip_roll_joint, left_hip_yaw_joint, left_knee_joint, left_ankle_pitch_joint, left_ankle_roll_joint, right_hip_pitch_joint, right_hip_roll_joint, right_hip_yaw_joint, right_knee_joint, right_ankle_pitch_joint, right_ankle_roll_joint, waist_yaw_joint, waist_roll_joint, waist_pitch_joint, left_shoulder_pitch_joint, left_shoulder_roll_joint, left_shoulder_yaw_joint, left_elbow_joint, left_wrist_roll_joint, left_wrist_pitch_joint, left_wrist_yaw_joint, right_shoulder_pitch_joint, right_shoulder_roll_joint, right_shoulder_yaw_joint, right_elbow_joint, right_wrist_roll_joint, right_wrist_pitch_joint, right_wrist_yaw_joint]
      range: [[-3.89, 4.24], [-1.4, 3.84], [-4.14, 4.14], [-0.83, 3.63], [-1.23, 0.88], [-0.4, 0.4], [-3.89, 4.24], [-3.84, 1.4], [-4.14, 4.14], [-0.83, 3.63], [-1.23, 0.88], [-0.4, 0.4], [-3.93, 3.93], [-0.78, 0.78], [-0.78, 0.78], [-4.53, 4.12], [-2.55, 3.22], [-3.93, 3.93], [-1.84, 2.88], [-2.96, 2.96], [-2.43, 2.43], [-2.43, 2.43], [-4.53, 4.12], [-3.22, 2.55], [-3.93, 3.93], [-1.84, 2.88], [-2.96, 2.96], [-2.43, 2.43], [-2.43, 2.43]]
    default_joint_pos:
      from: env.scene["robot"].data.default_joint_pos
      shape: [29]
      labels: *joint_pos_labels
    body_link_ang_vel_w:
      from: env.scene["robot"].data.body_link_ang_vel_w
      shape: [30, 3]
      labels: *body_link_quat_w_labels
      frame: world
    root_angmom: {from: 'env.scene["robot/root_angmom"].data', shape: [3]}
    soft_joint_pos_limits:
      from: env.scene["robot"].data.soft_joint_pos_limits
      shape: [29, 2]
      labels: *joint_pos_labels
    action: {from: action, shape: [29]}
    current_air_time:
      from: env.scene["feet_ground_contact"].data.current_air_time
      shape: [2]
      labels: [left_ankle_roll_link, right_ankle_roll_link]
      range: [0, null]
    scan_heights: {from: 'env.scene["foot_height_scan"].data.heights', shape: [2]}
    site_lin_vel_w:
      from: env.scene["robot"].data.site_lin_vel_w
      shape: [6, 3]
      labels: [imu_in_pelvis, left_foot, right_foot, imu_in_torso, left_palm, right_palm]
      frame: world
    contact_found:
      from: env.scene["feet_ground_contact"].data.found
      shape: [2]
      labels: [left_ankle_roll_link, right_ankle_roll_link]
      range: [0, null]
    first_contact:
      from: env.scene["feet_ground_contact"].first_contact
      shape: [2]
      labels: [left_ankle_roll_link, right_ankle_roll_link]
      range: [0, 1]
    contact_force:
      from: env.scene["feet_ground_contact"].data.force
      shape: [2, 3]
      labels: [left_ankle_roll_link, right_ankle_roll_link]
    force_history:
      from: env.scene["self_collision"].data.force_history
      shape: [1, 4, 3]
      labels: [pelvis]
    projected_gravity_b: {from: 'env.scene["robot"].data.projected_gravity_b', shape: [3], frame: body, range: [-1, 1]}
  endings:
    fell_over:
      when: abs(acos(clip(-projected_gravity_b[2], -1, 1))) > fell_over_limit_angle
      outcome: failure
provenance:
  author: rewardkg
  source: Imported from Mjlab-Velocity-Rough-Unitree-G1 of mjlab 1.6.1 (Apache-2.0)
objective:
  description: 'TODO: say what the policy should do, and add `metrics` with targets that measure it.'
return:
  kind: discounted
  gamma: 0.99
parameters:
  track_linear_velocity_std: 0.5
  track_angular_velocity_std: 0.7071067811865476
  upright_std: 0.4472135954999579
  pose_std_standing: {like: joint_pos, values: {'*': 0.05}}
  pose_walking_threshold: 0.05
  pose_std_walking:
    like: joint_pos
    values:
      left_hip_pitch_joint: 0.3
      right_hip_pitch_joint: 0.3
      left_wrist_roll_joint: 0.3
      left_wrist_pitch_joint: 0.3
      left_wrist_yaw_joint: 0.3
      right_wrist_roll_joint: 0.3
      right_wrist_pitch_joint: 0.3
      right_wrist_yaw_joint: 0.3
      '*t_knee_joint': 0.35
      '*t_ankle_pitch_joint': 0.25
      left_ankle_roll_joint: 0.1
      right_ankle_roll_joint: 0.1
      waist_pitch_joint: 0.1
      left_shoulder_yaw_joint: 0.1
      right_shoulder_yaw_joint: 0.1
      waist_yaw_joint: 0.2
      waist_roll_joint: 0.08
      '*': 0.15
  pose_running_threshold: 1.5
  pose_std_running:
    like: joint_pos
    values:
      left_hip_pitch_joint: 0.5
      right_hip_pitch_joint: 0.5
      left_shoulder_pitch_joint: 0.5
      right_shoulder_pitch_joint: 0.5
      '*t_knee_joint': 0.6
      left_ankle_pitch_joint: 0.35
      right_ankle_pitch_joint: 0.35
      left_elbow_joint: 0.35
      right_elbow_joint: 0.35
      left_ankle_roll_joint: 0.15
      right_ankle_roll_joint: 0.15
      left_shoulder_yaw_joint: 0.15
      right_shoulder_yaw_joint: 0.15
      waist_yaw_joint: 0.3
      left_wrist_roll_joint: 0.3
      left_wrist_pitch_joint: 0.3
      left_wrist_yaw_joint: 0.3
      right_wrist_roll_joint: 0.3
      right_wrist_pitch_joint: 0.3
      right_wrist_yaw_joint: 0.3
      waist_roll_joint: 0.08
      '*': 0.2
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
define:
  lin_vel_error: sum((command[:2] - root_link_lin_vel_b[:2]) ** 2) + root_link_lin_vel_b[2] ** 2
  ang_vel_error: (command[2] - root_link_ang_vel_b[2]) ** 2 + sum(root_link_ang_vel_b[:2] ** 2)
  upright_projected_gravity_b: quat_rotate_inverse(body_link_quat_w['torso_link'], gravity_vec_w)
  total_speed: norm(command[:2]) + abs(command[2])
  standing_mask: total_speed < pose_walking_threshold
  walking_mask: total_speed >= pose_walking_threshold and total_speed < pose_running_threshold
  running_mask: total_speed >= pose_running_threshold
  pose_std: pose_std_standing * standing_mask + pose_std_walking * walking_mask + pose_std_running * running_mask
  out_of_limits: -min(joint_pos - soft_joint_pos_limits[:, 0], 0)
  in_range: current_air_time > air_time_threshold_min and current_air_time < air_time_threshold_max
  foot_clearance_delta: abs(scan_heights - foot_clearance_target_height)
  foot_clearance_cost: sum(foot_clearance_delta * norm(site_lin_vel_w['*t_foot'][:, :2], axis=-1))
  new_peak_heights: where(contact_found == 0, max(peak_heights, scan_heights), peak_heights)
  foot_swing_height_error: new_peak_heights / foot_swing_height_target_height - 1
  foot_swing_height_active: total_speed > foot_swing_height_command_threshold
  vel_xy_norm_sq: norm(site_lin_vel_w['*t_foot'][:, :2], axis=-1) ** 2
  soft_landing_cost: sum(norm(contact_force, axis=-1) * first_contact)
memory:
  peak_heights: {shape: [2], update: 'where(first_contact, 0, new_peak_heights)'}
base:
  track_linear_velocity:
    expr: exp(-lin_vel_error / track_linear_velocity_std ** 2)
    weight: 2
    per: second
  track_angular_velocity:
    expr: exp(-ang_vel_error / track_angular_velocity_std ** 2)
    weight: 2
    per: second
  upright: {expr: 'exp(-sum(upright_projected_gravity_b[:2] ** 2) / upright_std ** 2)', per: second}
  pose: {expr: exp(-mean((joint_pos - default_joint_pos) ** 2 / pose_std ** 2)), per: second}
  body_ang_vel: {expr: "sum(body_link_ang_vel_w['torso_link', :2] ** 2)", weight: -0.05, per: second}
  angular_momentum: {expr: sum(root_angmom ** 2), weight: -0.02, per: second}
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
    expr: sum(any(norm(force_history, axis=-1) > self_collisions_force_threshold, axis=0))
    weight: -1
    per: second
