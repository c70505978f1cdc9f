rewardkg: 1
name: glucosim-closedloop-v0
version: 1.0.0
environment:
  gymnasium: glucosim:glucosim/ClosedLoop-v0
  max_steps: 2880
  time_limit: terminate
  signals:
    glucose: {from: env._model._glucose}
    insulin_on_board: {from: env._insulin_on_board}
    own_reward: {from: reward, kind: reward}
    obs:
      from: obs
      shape: [6]
      range: [[30, 500], [0, 20], [0, 1], [-10, 10], [0, 1], [0, 150]]
    action: {from: action, shape: [1], range: [0, 5]}
    info_glucose: {from: info.glucose}
    insulin: {from: info.insulin}
    time_minutes: {from: info.time_minutes}
    info_in_range: {from: info.in_range, range: [0, 1]}
provenance:
  author: rewardkg
  source: Imported from glucosim/ClosedLoop-v0 of glucosim 0.1.1
objective:
  description: Keep glucose in range.
  metrics:
    in_range: {expr: 70 <= glucose <= 180, over: mean, at_least: 0.7}
    lowest: {expr: glucose, over: min, at_least: 54}
return:
  kind: discounted
  gamma: 0.99
define:
  in_range: 70 <= glucose <= 180
  in_range_penalty_part: 54 <= glucose < 70
  in_range_penalty_part_2: 180 < glucose <= 250
base:
  dt: {expr: in_range}
  in_range_penalty: {expr: not in_range and (in_range_penalty_part or in_range_penalty_part_2), weight: -0.5}
  in_range_penalty_2:
    expr: not in_range and (not in_range_penalty_part) and (not in_range_penalty_part_2) and (glucose < 54)
    weight: -2
  in_range_penalty_3:
    expr: not in_range and (not in_range_penalty_part) and (not in_range_penalty_part_2) and (not glucose < 54)
    weight: -1
  insulin_on_board_penalty: {expr: insulin_on_board > 10, weight: -0.5}
