rewardkg: 1
name: antmaze_umaze-v5
version: 1.0.0
environment:
  gymnasium: gymnasium_robotics:AntMaze_UMaze-v5
  max_steps: 700
  time_limit: truncate
  signals:
    qpos: {from: env.ant_env.data.qpos, shape: [15]}
    goal: {from: env.goal, shape: [2]}
    own_reward: {from: reward, kind: reward}
    achieved_goal: {from: obs.achieved_goal, shape: [2]}
    desired_goal: {from: obs.desired_goal, shape: [2]}
    observation: {from: obs.observation, shape: [105]}
    action: {from: action, shape: [8], range: [-1, 1]}
    x_position: {from: info.x_position}
    y_position: {from: info.y_position}
    distance_from_origin: {from: info.distance_from_origin}
    x_velocity: {from: info.x_velocity, initial: 0}
    y_velocity: {from: info.y_velocity, initial: 0}
    reward_forward: {from: info.reward_forward, initial: 0}
    reward_ctrl: {from: info.reward_ctrl, initial: 0}
    reward_contact: {from: info.reward_contact, initial: 0}
    reward_survive: {from: info.reward_survive, initial: 0}
    success: {from: info.success, range: [0, 1]}
provenance:
  author: rewardkg
  source: Imported from AntMaze_UMaze-v5 of gymnasium-robotics 1.4.2
objective:
  description: Succeed at the task.
  metrics:
    success: {expr: success, over: last, at_least: 0.9}
return:
  kind: discounted
  gamma: 0.99
base:
  success: {expr: 'norm(qpos[:2] - goal) <= 0.45'}
