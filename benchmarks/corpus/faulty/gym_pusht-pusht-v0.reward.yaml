rewardkg: 1
name: gym_pusht-pusht-v0
version: 1.0.0
environment:
  gymnasium: gym_pusht:gym_pusht/PushT-v0
  dt: 0.01
  max_steps: 300
  time_limit: truncate
  parameters:
    success_threshold: 0.95
  signals:
    coverage: {from: info.coverage, initial: 0}
    own_reward: {from: reward, kind: reward}
    obs:
      from: obs
      shape: [5]
      range: [[0, 512], [0, 512], [0, 512], [0, 512], [0, 6.283185307179586]]
    action: {from: action, shape: [2], range: [0, 512]}
    pos_agent: {from: info.pos_agent, shape: [2]}
    vel_agent: {from: info.vel_agent, shape: [2]}
    block_pose: {from: info.block_pose, shape: [3]}
    goal_pose: {from: info.goal_pose, shape: [3]}
    n_contacts: {from: info.n_contacts}
    is_success: {from: info.is_success, range: [0, 1]}
  endings:
    success: {when: coverage > success_threshold, outcome: success}
provenance:
  author: rewardkg
  source: Imported from gym_pusht/PushT-v0 of gym-pusht 0.1.8
objective:
  description: Succeed at the task.
  metrics:
    success: {expr: success, over: last, at_least: 0.9}
return:
  kind: discounted
  gamma: 0.99
base:
  reward: {expr: 'clip(coverage / success_threshold, 0, 1)'}
