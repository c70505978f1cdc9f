rewardkg: 1
name: pointmaze_umazedense-v3
version: 1.0.0
environment:
  gymnasium: gymnasium_robotics:PointMaze_UMazeDense-v3
  max_steps: 300
  time_limit: truncate
  signals:
    qpos: {from: env.point_env.data.qpos, shape: [2]}
    goal: {from: env.goal, shape: [2]}
    own_reward: {from: reward, kind: reward}
    achieved_goal: {from: obs.achieved_goal, shape: [2]}
    desired_goal: {from: obs.desired_goal, shape: [2]}
    observation: {from: obs.observation, shape: [4]}
    action: {from: action, shape: [2], range: [-1, 1]}
    success: {from: info.success, range: [0, 1]}
provenance:
  author: rewardkg
  source: Imported from PointMaze_UMazeDense-v3 of gymnasium-robotics 1.4.2
objective:
  description: Reach the goal.
  metrics:
    gap: {expr: norm(qpos - goal), over: last, at_most: 0.45}
return:
  kind: discounted
  gamma: 0.99
base:
  reward: {expr: exp(-norm(qpos - goal))}
