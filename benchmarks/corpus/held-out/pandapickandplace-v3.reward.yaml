rewardkg: 1
name: pandapickandplace-v3
version: 1.0.0
environment:
  gymnasium: panda_gym:PandaPickAndPlace-v3
  max_steps: 50
  time_limit: truncate
  parameters:
    distance_threshold: 0.05
  signals:
    achieved_goal: {from: obs.achieved_goal, shape: [3], range: [-10, 10]}
    goal: {from: env.task.goal, shape: [3]}
    own_reward: {from: reward, kind: reward}
    desired_goal: {from: obs.desired_goal, shape: [3], range: [-10, 10]}
    observation: {from: obs.observation, shape: [19], range: [-10, 10]}
    action: {from: action, shape: [4], range: [-1, 1]}
    is_success: {from: info.is_success, range: [0, 1]}
  endings:
    success: {when: norm(achieved_goal - goal) < distance_threshold, outcome: success}
provenance:
  author: rewardkg
  source: Imported from PandaPickAndPlace-v3 of panda-gym 3.0.7
objective:
  description: Succeed at the task.
  metrics:
    success: {expr: is_success, over: last, at_least: 0.9}
return:
  kind: discounted
  gamma: 0.99
base:
  reward: {expr: norm(achieved_goal - goal) > distance_threshold, weight: -1}
