rewardkg: 1
name: lettucegreenhouse-v0
version: 1.0.0
environment:
  gymnasium: lettuce_greenhouse_gym:LettuceGreenhouse-v0
  max_steps: 1920
  time_limit: terminate
  signals:
    delta_dry_weight: {from: info.delta_dry_weight, initial: 0}
    u_prev: {from: env._u_prev, shape: [3]}
    penalty_co2_ppm: {from: info.penalty_co2_ppm, kind: reward, initial: 0, code: 2fwxbdc4rc7r}
    penalty_indoor_temp:
      from: info.penalty_indoor_temp
      kind: reward
      initial: 0
      code: 2fwxbdc4rc7r
    penalty_rh: {from: info.penalty_rh, kind: reward, initial: 0, code: 2fwxbdc4rc7r}
    own_reward: {from: reward, kind: reward}
    obs:
      from: obs
      shape: [12]
      range: [[0.002, 0.6], [0, 2400], [5, 40], [0, 100], [0, 1.2], [0, 7.5], [0, 150], [0, 1], [0, null], [0, null], [null, null], [0, null]]
    action: {from: action, shape: [3], range: [-1, 1]}
    params: {from: info.params, shape: [23]}
    params_used: {from: info.params_used, shape: [23]}
    control: {from: info.control, shape: [3]}
    start_day: {from: info.start_day}
    revenue: {from: info.revenue, initial: 0}
    energy_cost: {from: info.energy_cost, initial: 0}
    co2_cost: {from: info.co2_cost, initial: 0}
    penalty: {from: info.penalty, initial: 0}
    energy_kwh: {from: info.energy_kwh, initial: 0}
    co2_kg: {from: info.co2_kg, initial: 0}
provenance:
  author: rewardkg
  source: Imported from LettuceGreenhouse-v0 of lettuce-greenhouse-gym 0.1.3
objective:
  description: Grow lettuce at a profit.
  metrics:
    profit: {expr: revenue - energy_cost - co2_cost, at_least: 2}
return:
  kind: discounted
  gamma: 0.99
parameters:
  values: [0.1281, 0.1906, 0.81680438896225, 22.285125]
  config_dt: 1800
base:
  revenue: {expr: 'values[3] * delta_dry_weight'}
  energy_cost: {expr: 'values[0] * (u_prev[2] * config_dt / 3600 / 1000)', weight: -1}
  co2_cost: {expr: 'values[1] * (u_prev[0] * config_dt)', weight: -1e-06}
  penalty_co2_ppm:
    expr: penalty_co2_ppm
    weight: -1
    description: Opaque, because it calls `Function`, which cannot be followed (control_env.py, line 340).
  penalty_indoor_temp:
    expr: penalty_indoor_temp
    weight: -1
    description: Opaque, because it calls `Function`, which cannot be followed (control_env.py, line 340).
  penalty_rh:
    expr: penalty_rh
    weight: -1
    description: Opaque, because it calls `Function`, which cannot be followed (control_env.py, line 340).
