rewardkg: 1
name: lunarlander-v3
version: 1.0.0
environment:
  gymnasium: LunarLander-v3
  max_steps: 1000
  time_limit: truncate
  parameters:
    viewport_w: 600
    scale: 30
  signals:
    awake: {from: env.lander.awake, range: [0, 1]}
    game_over: {from: env.game_over, range: [0, 1]}
    position_x: {from: env.lander.position.x}
    position_y: {from: env.lander.position.y}
    helipad_y: {from: env.helipad_y}
    linearVelocity_x: {from: env.lander.linearVelocity.x}
    linearVelocity_y: {from: env.lander.linearVelocity.y}
    angle: {from: env.lander.angle}
    legs_0_ground_contact: {from: 'env.legs[0].ground_contact', range: [0, 1]}
    legs_1_ground_contact: {from: 'env.legs[1].ground_contact', range: [0, 1]}
    action: {from: action, range: [0, 3]}
    own_reward: {from: reward, kind: reward}
    obs:
      from: obs
      shape: [8]
      range: [[-2.5, 2.5], [-2.5, 2.5], [-10, 10], [-10, 10], [-6.2831855, 6.2831855], [-10, 10], [0, 1], [0, 1]]
  endings:
    not_awake: {when: not awake}
    game_over_ending: {when: game_over, outcome: failure}
    x_limit: {when: abs((position_x - viewport_w / scale / 2) / (viewport_w / scale / 2)) >= 1}
provenance:
  author: rewardkg
  source: Imported from LunarLander-v3 of gymnasium 1.4.0
objective:
  description: Come to rest on the pad.
  metrics:
    rested: {expr: not_awake, over: last, at_least: 0.9}
    offset: {expr: abs(position_x - 10), over: last, at_most: 2}
return:
  kind: discounted
  gamma: 0.99
parameters:
  leg_down: 18
  viewport_h: 400
  fps: 50
define:
  awake_penalty_part: (position_x - viewport_w / scale / 2) / (viewport_w / scale / 2)
  shaping_change_part: (position_y - (helipad_y + leg_down / scale)) / (viewport_h / scale / 2)
  shaping_change_part_2: linearVelocity_x * (viewport_w / scale / 2) / fps
  shaping_change_part_3: linearVelocity_y * (viewport_h / scale / 2) / fps
  shaping_change_part_5: 100 * sqrt(shaping_change_part_2 * shaping_change_part_2 + shaping_change_part_3 * shaping_change_part_3)
  shaping_change_part_4: -100 * sqrt(awake_penalty_part * awake_penalty_part + shaping_change_part * shaping_change_part) - shaping_change_part_5
  shaping: shaping_change_part_4 - 100 * abs(angle) + 10 * where(legs_0_ground_contact, 1, 0) + 10 * where(legs_1_ground_contact, 1, 0)
base:
  awake_penalty: {expr: not not_awake and (game_over or x_limit), weight: -100}
  shaping_change: {expr: 'where(not not_awake and (not (game_over or x_limit)), shaping - prev(shaping), 0)'}
  m_power: {expr: not not_awake and (not (game_over or x_limit)) and (action == 2), weight: -0.3}
  s_power:
    expr: not not_awake and (not (game_over or x_limit)) and (action == 1 or action == 3)
    weight: -0.03
  not_awake: {expr: not_awake, weight: 100}
