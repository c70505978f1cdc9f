rewardkg: 1
name: cont-cc-dfim-v0
version: 1.0.0
environment:
  gymnasium: gym_electric_motor:Cont-CC-DFIM-v0
  signals:
    current_state: {from: env.current_state, shape: [24]}
    sub_generators_0_referenced_states:
      from: env._reference_generator._sub_generators[0]._referenced_states
      shape: [24]
      range: [0, 1]
    sub_generators_0_reference_value: {from: 'env._reference_generator._sub_generators[0]._reference_value'}
    sub_generators_1_referenced_states:
      from: env._reference_generator._sub_generators[1]._referenced_states
      shape: [24]
      range: [0, 1]
    sub_generators_1_reference_value: {from: 'env._reference_generator._sub_generators[1]._reference_value'}
    own_reward: {from: reward, kind: reward}
    obs_0:
      from: obs[0]
      shape: [24]
      range: [[-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [-1, 1], [0, 1]]
    obs_1: {from: 'obs[1]', shape: [2], range: [-0.8333333333333334, 0.8333333333333334]}
    action: {from: action, shape: [6], range: [-1, 1]}
  endings:
    check_constraints_limit: {when: '(sum(current_state[[6, 5]] ** 2) > 1) >= 1'}
provenance:
  author: rewardkg
  source: Imported from Cont-CC-DFIM-v0 of gym-electric-motor 3.0.3
objective:
  description: Follow the reference.
  metrics:
    error: {expr: sum(abs(current_state - reference) * (reward_weights > 0)), over: mean, at_most: 0.05}
return:
  kind: discounted
  gamma: 0.99
parameters:
  reward_weights: [0, 0, 0, 0, 0, 0.5, 0.5, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
  state_length: [2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1]
  n: [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]
  bias: 0
  violation_reward: -10.000000000000002
define:
  check_constraints: sum(current_state[[6, 5]] ** 2) > 1
  reward_reference: where(sub_generators_0_referenced_states, prev(sub_generators_0_reference_value), 0)
  reward_reference_2: where(sub_generators_1_referenced_states, prev(sub_generators_1_reference_value), 0)
  reference: reward_reference + reward_reference_2
  wse_reward: -sum(reward_weights * (abs(current_state - reference) / state_length) ** n) + bias
base:
  reward: {expr: (1 - check_constraints) * wse_reward}
  check_constraints: {expr: check_constraints * violation_reward}
