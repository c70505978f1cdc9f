rewardkg: 1
name: flappybird-v0
version: 1.0.0
environment:
  gymnasium: flappy_bird_gymnasium:FlappyBird-v0
  parameters:
    player_height: 24
  signals:
    player_y: {from: env._player_y}
    upper_pipes_2_x: {from: 'env._upper_pipes[2].x'}
    player_x: {from: env._player_x}
    upper_pipes_1_x: {from: 'env._upper_pipes[1].x'}
    upper_pipes_0_x: {from: 'env._upper_pipes[0].x'}
    own_reward: {from: reward, kind: reward, code: pqzb4fqms4ou}
    y: {from: env._ground.y}
    obs: {from: obs, shape: [180], range: [0, 1]}
    action: {from: action, range: [0, 1]}
    score: {from: info.score}
  endings:
    player_y_limit: {when: player_y + player_height >= y - 1}
    ended: {when: terminated, outcome: failure}
provenance:
  author: rewardkg
  source: Imported from FlappyBird-v0 of flappy-bird-gymnasium 0.4.0
objective:
  description: Pass many pipes.
  metrics:
    pipes: {expr: score, over: last, at_least: 20}
return:
  kind: discounted
  gamma: 0.99
parameters:
  pipe_width: 52
  player_width: 34
define:
  pipe_mid_pos: prev(upper_pipes_2_x) + pipe_width / 2
  player_mid_pos: player_x + player_width / 2
  check_crash_bonus_part: pipe_mid_pos <= player_mid_pos < pipe_mid_pos + 4
  check_crash_bonus_pipe_mid_pos: prev(upper_pipes_1_x) + pipe_width / 2
  check_crash_bonus_part_2: check_crash_bonus_pipe_mid_pos <= player_mid_pos < check_crash_bonus_pipe_mid_pos + 4
  check_crash_bonus_pipe_mid_pos_2: prev(upper_pipes_0_x) + pipe_width / 2
  check_crash_bonus_part_3: check_crash_bonus_pipe_mid_pos_2 <= player_mid_pos < check_crash_bonus_pipe_mid_pos_2 + 4
  check_crash_bonus_part_4: not (not check_crash_bonus_part and (not check_crash_bonus_part_2) and (not check_crash_bonus_part_3))
  rest_part: prev(upper_pipes_2_x) + 52 / 2
  rest_part_2: player_x + 34 / 2
  rest_part_3: rest_part <= rest_part_2 < rest_part + 4
  rest_part_4: prev(upper_pipes_1_x) + 52 / 2
  rest_part_5: rest_part_4 <= rest_part_2 < rest_part_4 + 4
  rest_part_6: prev(upper_pipes_0_x) + 52 / 2
  rest_part_7: rest_part_6 <= rest_part_2 < rest_part_6 + 4
base:
  check_crash: {expr: terminated, weight: -1}
  check_crash_bonus:
    expr: not terminated and (not player_y < 0) and check_crash_bonus_part_4 and (check_crash_bonus_part or check_crash_bonus_part_2 or check_crash_bonus_part_3)
  rest:
    expr: own_reward + terminated - (not terminated and (not player_y < 0) and (not (not rest_part_3 and (not rest_part_5) and (not rest_part_7))) and (rest_part_3 or rest_part_5 or rest_part_7))
    description: Opaque, because it has a loop that is too long to follow (lidar.py, line 61).
