rewardkg: 1
name: cartpole-v1
version: 1.0.0
environment:
  gymnasium: CartPole-v1
  dt: 0.02
  max_steps: 500
  time_limit: truncate
  parameters:
    x_threshold: 2.4
    theta_threshold_radians: 0.20943951023931953
  signals:
    x: {from: 'env.state[0]'}
    theta: {from: 'env.state[2]'}
    own_reward: {from: reward, kind: reward}
    obs: {from: obs, shape: [4], range: [[-4.8, 4.8], [null, null], [-0.41887903, 0.41887903], [null, null]]}
    action: {from: action, range: [0, 1]}
  endings:
    x_limit: {when: x < -x_threshold or x > x_threshold}
    theta_limit: {when: theta < -theta_threshold_radians or theta > theta_threshold_radians}
provenance:
  author: rewardkg
  source: Imported from CartPole-v1 of gymnasium 1.4.0
objective:
  description: Stay up until the time limit.
  metrics:
    steps: {expr: '1', at_least: 475}
return:
  kind: discounted
  gamma: 0.99
base:
  reward: {expr: '1'}
