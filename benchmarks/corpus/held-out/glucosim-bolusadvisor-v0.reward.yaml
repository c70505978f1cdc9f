rewardkg: 1
name: glucosim-bolusadvisor-v0
version: 1.0.0
environment:
  gymnasium: glucosim:glucosim/BolusAdvisor-v0
  max_steps: 1440
  time_limit: terminate
  signals:
    glucose: {from: env._model._glucose}
    time: {from: env._time}
    last_meal_time: {from: env._last_meal_time}
    own_reward: {from: reward, kind: reward}
    obs: {from: obs, shape: [5], range: [[30, 500], [0, 20], [0, 1], [0, 150], [0, 480]]}
    action: {from: action, shape: [1], range: [0, 20]}
    info_glucose: {from: info.glucose}
    insulin: {from: info.insulin}
    time_minutes: {from: info.time_minutes}
    in_range: {from: info.in_range, range: [0, 1]}
provenance:
  author: rewardkg
  source: Imported from glucosim/BolusAdvisor-v0 of glucosim 0.1.1
objective:
  description: Keep glucose in range.
  metrics:
    in_range: {expr: 70 <= glucose <= 180, over: mean, at_least: 0.7}
    lowest: {expr: glucose, over: min, at_least: 54}
return:
  kind: discounted
  gamma: 0.99
define:
  multiplier: where(time - last_meal_time <= 120, 2, 1)
base:
  glucose_reward:
    expr: where(70 <= glucose <= 180, multiplier, where(54 <= glucose < 70, -0.5 * multiplier, where(180 < glucose <= 250, -0.5 * multiplier, where(glucose < 54, -2 * multiplier, -1 * multiplier))))
