rewardkg: 1
name: arm
version: 1.0.0
environment:
  signals:
    hand: {shape: [3]}
    cube: {shape: [3]}
    goal: {shape: [3]}
    fingertips: {shape: [2, 3]}
    joint_vel: {shape: [7]}
    action: {shape: [8]}
provenance: {author: rewardkg}
objective: {description: Lift the cube to the goal.}
return: {kind: discounted, gamma: 0.98}
define:
  lifted: cube[2] > 0.04
  to_goal: norm(cube - goal)
base:
  carry: {expr: lifted * (1 - tanh(to_goal / 0.3)), weight: 16}
  place: {expr: lifted * (1 - tanh(to_goal / 0.05)), weight: 5}
shaping:
  reach: {expr: 1 - tanh(norm(hand - cube) / 0.1)}
  grasp: {expr: "mean(norm(fingertips - cube, axis=-1))", weight: -0.5}
  lift: {expr: lifted, weight: 15}
  action_rate: {expr: sum((action - prev(action)) ** 2), weight: -1e-2}
  joint_vel: {expr: sum(joint_vel ** 2), weight: -1e-2}
