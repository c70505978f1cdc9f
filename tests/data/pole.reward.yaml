rewardkg: 1
name: pole
version: 1.0.0
environment:
  gymnasium: InvertedPendulum-v5
  dt: 0.04
  max_steps: 20
  time_limit: truncate
  signals:
    state: {from: obs, shape: [4]}
    push: {from: action, shape: [1], range: [-3, 3]}
  endings:
    fell: {when: terminated, outcome: failure}
provenance: {author: rewardkg}
objective:
  description: Keep the pole up.
  metrics:
    steps: {expr: 1, at_least: 18}
return: {kind: discounted, gamma: 0.9}
base:
  alive: {expr: 1}
shaping:
  effort: {expr: sum(push ** 2), weight: -0.01, sign: penalty}
  centred: {potential: "-abs(state[0])"}
constraints:
  slow: {require: "abs(state[2]) < 50"}
examples:
  still: {start: {state: 0}, steps: [{push: 0}], expect: {rewards: [1]}}
