rewardkg: 1
name: mjlab-tracking-flat-unitree-g1
version: 1.0.0
environment:
  mjlab: Mjlab-Tracking-Flat-Unitree-G1
  dt: 0.02
  max_steps: 500
  time_limit: truncate
  parameters:
    anchor_pos_threshold: 0.25
    anchor_ori_threshold: 0.8
    ee_body_pos_threshold: 0.25
  signals:
    motion_anchor_pos_w: {from: 'env.command_manager["motion"].anchor_pos_w', shape: [3], frame: world}
    motion_robot_anchor_pos_w:
      from: env.command_manager["motion"].robot_anchor_pos_w
      shape: [3]
      frame: world
    motion_anchor_quat_w: {from: 'env.command_manager["motion"].anchor_quat_w', shape: [4], frame: world}
    motion_robot_anchor_quat_w:
      from: env.command_manager["motion"].robot_anchor_quat_w
      shape: [4]
      frame: world
    motion_body_pos_relative_w:
      from: env.command_manager["motion"].body_pos_relative_w
      shape: [14, 3]
      frame: world
    motion_robot_body_pos_w:
      from: env.command_manager["motion"].robot_body_pos_w
      shape: [14, 3]
      frame: world
    motion_body_quat_relative_w:
      from: env.command_manager["motion"].body_quat_relative_w
      shape: [14, 4]
      frame: world
    motion_robot_body_quat_w:
      from: env.command_manager["motion"].robot_body_quat_w
      shape: [14, 4]
      frame: world
    motion_body_lin_vel_w:
      from: env.command_manager["motion"].body_lin_vel_w
      shape: [14, 3]
      frame: world
    motion_robot_body_lin_vel_w:
      from: env.command_manager["motion"].robot_body_lin_vel_w
      shape: [14, 3]
      frame: world
    motion_body_ang_vel_w:
      from: env.command_manager["motion"].body_ang_vel_w
      shape: [14, 3]
      frame: world
    motion_robot_body_ang_vel_w:
      from: env.command_manager["motion"].robot_body_ang_vel_w
      shape: [14, 3]
      frame: world
    action: {from: action, shape: [29]}
    joint_pos:
      from: env.scene["robot"].data.joint_pos
      shape: [29]
      labels: &joint_pos_labels [left_hip_pitch_joint, left_hip_roll_joint, left_hip_yaw_joint, left_knee_joint, left_ankle_pitch_joint, left_ankle_roll_joint, right_hip_pitch_joint, right_hip_roll_joint, right_hip_yaw_joint, right_knee_joint, right_ankle_pitch_joint, right_ankle_roll_joint, waist_yaw_joint, waist_roll_joint, waist_pitch_joint, left_shoulder_pitch_joint, left_shoulder_roll_joint, left_shoulder_yaw_joint, left_elbow_joint, left_wrist_roll_joint, left_wrist_pitch_joint, left_wrist_yaw_joint, right_shoulder_pitch_joint, right_shoulder_roll_joint, right_shoulder_yaw_joint, right_elbow_joint, right_wrist_roll_joint, right_wrist_pitch_joint, right_wrist_yaw_joint]
    soft_joint_pos_limits:
      from: env.scene["robot"].data.soft_joint_pos_limits
      shape: [29, 2]
      labels: *joint_pos_labels
    force_history:
      from: env.scene["self_collision"].data.force_history
      shape: [1, 4, 3]
      labels: [pelvis]
    gravity_vec_w: {from: 'env.scene["robot"].data.gravity_vec_w', shape: [3], frame: world}
  endings:
    anchor_pos:
      when: abs(motion_anchor_pos_w[2] - motion_robot_anchor_pos_w[2]) > anchor_pos_threshold
      outcome: failure
    anchor_ori:
      when: abs(quat_rotate_inverse(motion_anchor_quat_w, gravity_vec_w)[2] - quat_rotate_inverse(motion_robot_anchor_quat_w, gravity_vec_w)[2]) > anchor_ori_threshold
      outcome: failure
    ee_body_pos:
      when: any(abs(motion_body_pos_relative_w[[3, 6, 10, 13]][:, 2] - motion_robot_body_pos_w[[3, 6, 10, 13]][:, 2]) > ee_body_pos_threshold)
      outcome: failure
provenance:
  author: rewardkg
  source: Imported from Mjlab-Tracking-Flat-Unitree-G1 of mjlab 1.6.1 (Apache-2.0)
objective:
  description: 'TODO: say what the policy should do, and add `metrics` with targets that measure it.'
return:
  kind: discounted
  gamma: 0.99
parameters:
  motion_global_root_pos_std: 0.3
  motion_global_root_ori_std: 0.4
  motion_body_pos_std: 0.3
  motion_body_ori_std: 0.4
  motion_body_lin_vel_std: 1
  motion_body_ang_vel_std: 3.14
  self_collisions_force_threshold: 10
define:
  motion_global_root_pos_error: sum((motion_anchor_pos_w - motion_robot_anchor_pos_w) ** 2)
  motion_global_root_ori_error: quat_angle(motion_anchor_quat_w, motion_robot_anchor_quat_w) ** 2
  motion_body_pos_error: sum((motion_body_pos_relative_w - motion_robot_body_pos_w) ** 2, axis=-1)
  motion_body_ori_error: quat_angle(motion_body_quat_relative_w, motion_robot_body_quat_w) ** 2
  motion_body_lin_vel_error: sum((motion_body_lin_vel_w - motion_robot_body_lin_vel_w) ** 2, axis=-1)
  motion_body_ang_vel_error: sum((motion_body_ang_vel_w - motion_robot_body_ang_vel_w) ** 2, axis=-1)
  out_of_limits: -min(joint_pos - soft_joint_pos_limits[:, 0], 0)
base:
  motion_global_root_pos:
    expr: exp(-motion_global_root_pos_error / motion_global_root_pos_std ** 2)
    weight: 0.5
    per: second
  motion_global_root_ori:
    expr: exp(-motion_global_root_ori_error / motion_global_root_ori_std ** 2)
    weight: 0.5
    per: second
  motion_body_pos: {expr: exp(-mean(motion_body_pos_error) / motion_body_pos_std ** 2), per: second}
  motion_body_ori: {expr: exp(-mean(motion_body_ori_error) / motion_body_ori_std ** 2), per: second}
  motion_body_lin_vel:
    expr: exp(-mean(motion_body_lin_vel_error) / motion_body_lin_vel_std ** 2)
    per: second
  motion_body_ang_vel:
    expr: exp(-mean(motion_body_ang_vel_error) / motion_body_ang_vel_std ** 2)
    per: second
  action_rate_l2: {expr: sum((action - prev(action)) ** 2), weight: -0.1, per: second}
  joint_limit:
    expr: sum(out_of_limits + max(joint_pos - soft_joint_pos_limits[:, 1], 0))
    weight: -10
    per: second
  self_collisions:
    expr: sum(any(norm(force_history, axis=-1) > self_collisions_force_threshold, axis=0))
    weight: -10
    per: second
