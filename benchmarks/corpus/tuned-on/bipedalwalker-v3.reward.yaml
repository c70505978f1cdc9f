rewardkg: 1
name: bipedalwalker-v3
version: 1.0.0
environment:
  gymnasium: BipedalWalker-v3
  max_steps: 1600
  time_limit: truncate
  parameters:
    terrain_length: 200
    terrain_grass: 10
    terrain_step: 0.4666666666666667
  signals:
    game_over: {from: env.game_over, range: [0, 1]}
    position_0: {from: 'env.hull.position[0]'}
    angle: {from: env.hull.angle}
    action: {from: action, shape: [4], range: [-1, 1]}
    own_reward: {from: reward, kind: reward}
    obs:
      from: obs
      shape: [24]
      range: [[-3.1415927, 3.1415927], [-5, 5], [-5, 5], [-5, 5], [-3.1415927, 3.1415927], [-5, 5], [-3.1415927, 3.1415927], [-5, 5], [0, 5], [-3.1415927, 3.1415927], [-5, 5], [-3.1415927, 3.1415927], [-5, 5], [0, 5], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1]]
  endings:
    position_0_limit: {when: position_0 > (terrain_length - terrain_grass) * terrain_step or position_0 < 0}
    game_over_ending: {when: game_over, outcome: failure}
provenance:
  author: rewardkg
  source: Imported from BipedalWalker-v3 of gymnasium 1.4.0
objective:
  description: Walk to the end.
  metrics:
    distance: {expr: position_0, over: last, at_least: 80}
return:
  kind: discounted
  gamma: 0.99
parameters:
  scale: 30
  motors_torque: 80
define:
  game_over_penalty_part: game_over or position_0 < 0
  shaping: 130 * position_0 / scale - 5 * abs(angle)
  motors_torque_part: 0.00035 * motors_torque * clip(abs(action[0]), 0, 1) + 0.00035 * motors_torque * clip(abs(action[1]), 0, 1) + 0.00035 * motors_torque * clip(abs(action[2]), 0, 1)
base:
  game_over_penalty: {expr: game_over_penalty_part, weight: -100}
  shaping_change: {expr: 'where(game_over_penalty_part, 0, shaping - prev(shaping))'}
  motors_torque:
    expr: where(game_over_penalty_part, 0, motors_torque_part + 0.00035 * motors_torque * clip(abs(action[3]), 0, 1))
    weight: -1
