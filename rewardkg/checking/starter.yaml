rewardkg: 1
name: NAME
version: 1.0.0

# A bundled name, a path to an *.env.yaml file, or the mapping itself.
environment:
  gymnasium: Pendulum-v1
  dt: 0.05
  max_steps: 200
  time_limit: truncate  # the task would go on; `terminate` is a true finite horizon
  signals:  # ranges are what the checker's proofs rest on
    cos_angle: {from: "obs[0]", range: [-1, 1]}
    speed: {from: "obs[2]", unit: rad/s, range: [-8, 8]}
    torque: {from: action, shape: [1], unit: N*m, range: [-2, 2]}

provenance:
  author: AUTHOR

# What you mean. Metrics are measured after training, and never paid.
objective:
  description: Swing the pendulum up and hold it there.
  metrics:
    time_upright: {expr: cos_angle > 0.95, over: mean, at_least: 0.6}

return: {kind: discounted, gamma: 0.95}

# Base terms state the task. `sign` and `range` are claims, which `check` proves or refutes.
base:
  upright:
    expr: cos_angle
    range: [-1, 1]

# Shaping terms only help the learner.
shaping:
  calm:
    expr: speed ** 2
    weight: -0.02
    sign: penalty
  effort:
    expr: sum(torque ** 2)
    weight: -0.001
    sign: penalty

# Tests, run by `check`. A signal left out of a step keeps its last value.
examples:
  balanced:
    start: {cos_angle: 1, speed: 0}
    steps: [{torque: 0}, {torque: 1}]
    expect: {rewards: [1, 0.999]}
  hanging:
    start: {cos_angle: -1, speed: 0}
    steps: [{torque: 0, repeat: 2}]
preferences:
  - [balanced, hanging]
