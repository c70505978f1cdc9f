rewardkg: 1
name: mountaincarcontinuous-v0
version: 1.0.0
environment:
  gymnasium: MountainCarContinuous-v0
  max_steps: 999
  time_limit: truncate
  parameters:
    goal_position: 0.45
    goal_velocity: 0
  signals:
    position: {from: 'env.state[0]'}
    velocity: {from: 'env.state[1]'}
    action: {from: action, shape: [1], range: [-1, 1]}
    own_reward: {from: reward, kind: reward}
    obs: {from: obs, shape: [2], range: [[-1.2, 0.6], [-0.07, 0.07]]}
  endings:
    position_limit: {when: position >= goal_position and velocity >= goal_velocity, outcome: success}
provenance:
  author: rewardkg
  source: Imported from MountainCarContinuous-v0 of gymnasium 1.4.0
objective:
  description: Succeed at the task.
  metrics:
    success: {expr: position_limit, over: last, at_least: 0.9}
return:
  kind: discounted
  gamma: 0.99
base:
  position_bonus: {expr: position_limit, weight: 100}
  action_penalty: {expr: 'action[0] ** 2', weight: -0.1}
