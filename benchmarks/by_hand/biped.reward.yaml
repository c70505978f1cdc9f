rewardkg: 1
name: biped
version: 1.0.0
environment:
  dt: 0.02
  signals:
    command: {shape: [3]}
    lin_vel: {shape: [3]}
    ang_vel: {shape: [3]}
    gravity: {shape: [3]}
    joint_pos: {shape: [23]}
    joint_vel: {shape: [23], initial: 0}
    torques: {shape: [23]}
    action: {shape: [23]}
provenance: {author: rewardkg}
objective: {description: Track the commanded velocity.}
return: {kind: discounted, gamma: 0.99}
parameters:
  rest: [-0.1, 0, 0, 0.3, -0.2, 0, -0.1, 0, 0, 0.3, -0.2, 0, 0, 0.2, 0.2, 0, 0.6, 0, 0.2, -0.2, 0, 0.6, 0]
  limit: 0.5
base:
  track_xy: {expr: "exp(-sum((command[:2] - lin_vel[:2]) ** 2) / 0.25)", per: second}
  track_yaw: {expr: "exp(-(command[2] - ang_vel[2]) ** 2 / 0.25)", weight: 0.5, per: second}
shaping:
  upright: {expr: "sum(gravity[:2] ** 2)", weight: -1, per: second}
  pose: {expr: sum(abs(joint_pos - rest)), weight: -0.1, per: second}
  limits: {expr: "sum(max(abs(joint_pos) - limit, 0))", weight: -5, per: second}
  torques: {expr: sum(torques ** 2), weight: -1e-4, per: second}
  power: {expr: sum(abs(torques * joint_vel)), weight: -1e-3, per: second}
  joint_acc: {expr: sum(((joint_vel - prev(joint_vel)) / dt) ** 2), weight: -2.5e-7, per: second}
  action_rate: {expr: sum((action - prev(action)) ** 2), weight: -0.01, per: second}
