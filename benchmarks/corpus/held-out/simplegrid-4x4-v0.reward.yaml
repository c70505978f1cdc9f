rewardkg: 1
name: simplegrid-4x4-v0
version: 1.0.0
environment:
  gymnasium: gym_simplegrid:SimpleGrid-4x4-v0
  max_steps: 200
  time_limit: truncate
  signals:
    agent_xy: {from: env.agent_xy, shape: [2]}
    action: {from: action, range: [0, 3]}
    goal_xy: {from: env.goal_xy, shape: [2]}
    own_reward: {from: reward, kind: reward}
    obs: {from: obs, range: [0, 15]}
    step_count: {from: info.step_count}
  endings:
    agent_xy_limit: {when: 'agent_xy[0] == goal_xy[0] and agent_xy[1] == goal_xy[1]'}
provenance:
  author: rewardkg
  source: Imported from SimpleGrid-4x4-v0 of gym-simplegrid 1.1.0
objective:
  description: Succeed at the task.
  metrics:
    success: {expr: agent_xy_limit, over: last, at_least: 0.9}
return:
  kind: discounted
  gamma: 0.99
parameters:
  nrow: 4
  ncol: 4
  free: 0
define:
  target_row: prev(agent_xy[0]) + where(action == 0, -1, where(action == 1, 1, 0))
  dc: where(action == 0, 0, where(action == 1, 0, where(action == 2, -1, 1)))
  target_col: prev(agent_xy[1]) + dc
  is_free: '[[0, 0, 0, 0], [0, 1, 0, 1], [0, 0, 0, 1], [1, 0, 0, 0]][target_row][target_col] == free'
  is_valid: 0 <= target_row < nrow and 0 <= target_col < ncol and is_free
  is_valid_bonus_part: target_row == goal_xy[0] and target_col == goal_xy[1]
base:
  is_valid_bonus: {expr: is_valid and is_valid_bonus_part}
  is_valid_penalty: {expr: is_valid and (not is_valid_bonus_part), weight: -0.1}
  not_valid: {expr: not is_valid, weight: -1}
