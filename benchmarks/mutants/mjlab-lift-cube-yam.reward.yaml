rewardkg: 1
name: mjlab-lift-cube-yam
version: 1.0.0
environment:
  mjlab: Mjlab-Lift-Cube-Yam
  dt: 0.02
  max_steps: 1000
  time_limit: truncate
  parameters:
    ee_ground_collision_force_threshold: 10
  signals:
    site_pos_w:
      from: env.scene["robot"].data.site_pos_w
      shape: [2, 3]
      labels: [tcp_site, grasp_site]
      frame: world
    cube_root_link_pos_w: {from: 'env.scene["cube"].data.root_link_pos_w', shape: [3], frame: world}
    lift_height_target_pos: {from: 'env.command_manager["lift_height"].target_pos', shape: [3]}
    action: {from: action, shape: [7]}
    joint_pos:
      from: env.scene["robot"].data.joint_pos
      shape: [8]
      labels: &joint_pos_labels [joint1, joint2, joint3, joint4, joint5, joint6, left_finger, right_finger]
      range: [[-4.04, 4.48], [-0.92, 4.59], [-0.92, 4.59], [-2.36, 2.36], [-2.36, 2.36], [-3.15, 3.15], [-0.02, 0.05], [-0.05, 0.02]]
    soft_joint_pos_limits:
      from: env.scene["robot"].data.soft_joint_pos_limits
      shape: [8, 2]
      labels: *joint_pos_labels
    joint_vel:
      from: env.scene["robot"].data.joint_vel
      shape: [8]
      labels: *joint_pos_labels
    force_history:
      from: env.scene["ee_ground_collision"].data.force_history
      shape: [1, 4, 3]
      labels: [link_6]
  endings:
    ee_ground_collision:
      when: any(any(norm(force_history, axis=-1) > ee_ground_collision_force_threshold, axis=-1))
      outcome: failure
provenance:
  author: rewardkg
  source: Imported from Mjlab-Lift-Cube-Yam of mjlab 1.6.1 (Apache-2.0)
objective:
  description: 'TODO: say what the policy should do, and add `metrics` with targets that measure it.'
return:
  kind: discounted
  gamma: 0.99
parameters:
  lift_reaching_std: 0.2
  lift_bringing_std: 0.3
  lift_precise_std: 0.05
  joint_vel_hinge_max_vel: 0.5
define:
  lift_reaching: exp(-sum((site_pos_w['grasp_site'] - cube_root_link_pos_w) ** 2) / lift_reaching_std ** 2)
  lift_part: -sum((lift_height_target_pos - cube_root_link_pos_w) ** 2)
  out_of_limits: -min(joint_pos - soft_joint_pos_limits[:, 0], 0)
base:
  lift: {expr: lift_reaching * (1 + exp(lift_part / lift_bringing_std ** 2)), per: second}
  lift_precise: {expr: exp(lift_part / lift_precise_std ** 2), per: second}
  action_rate_l2: {expr: sum((action - prev(action)) ** 2), weight: -0.01, per: second}
  joint_pos_limits:
    expr: sum(out_of_limits + max(joint_pos - soft_joint_pos_limits[:, 1], 0))
    weight: -10
    per: second
  joint_vel_hinge:
    expr: sum(max(abs(joint_vel) - joint_vel_hinge_max_vel, 0) ** 2)
    weight: -0.01
    per: second
