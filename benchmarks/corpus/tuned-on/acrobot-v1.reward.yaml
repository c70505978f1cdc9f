rewardkg: 1
name: acrobot-v1
version: 1.0.0
environment:
  gymnasium: Acrobot-v1
  dt: 0.2
  max_steps: 500
  time_limit: truncate
  signals:
    state: {from: env.state, shape: [4]}
    own_reward: {from: reward, kind: reward}
    obs:
      from: obs
      shape: [6]
      range: [[-1, 1], [-1, 1], [-1, 1], [-1, 1], [-12.566371, 12.566371], [-28.274334, 28.274334]]
    action: {from: action, range: [0, 2]}
  endings:
    state_limit: {when: '-cos(state[0]) - cos(state[1] + state[0]) > 1', outcome: success}
provenance:
  author: rewardkg
  source: Imported from Acrobot-v1 of gymnasium 1.4.0
objective:
  description: Succeed at the task.
  metrics:
    success: {expr: state_limit, over: last, at_least: 0.9}
return:
  kind: discounted
  gamma: 0.99
base:
  reward: {expr: not state_limit, weight: -1}
