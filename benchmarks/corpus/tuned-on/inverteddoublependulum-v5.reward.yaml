rewardkg: 1
name: inverteddoublependulum-v5
version: 1.0.0
environment:
  gymnasium: InvertedDoublePendulum-v5
  dt: 0.05
  max_steps: 1000
  time_limit: truncate
  signals:
    site_xpos: {from: env.data.site_xpos, shape: [1, 3]}
    v1: {from: 'env.data.qvel[1]'}
    v2: {from: 'env.data.qvel[2]'}
    own_reward: {from: reward, kind: reward}
    obs: {from: obs, shape: [9]}
    action: {from: action, shape: [1], range: [-1, 1]}
    reward_survive: {from: info.reward_survive, initial: 0}
    distance_penalty: {from: info.distance_penalty, initial: 0}
    velocity_penalty: {from: info.velocity_penalty, initial: 0}
  endings:
    site_xpos_limit: {when: 'site_xpos[0, 2] <= 1'}
provenance:
  author: rewardkg
  source: Imported from InvertedDoublePendulum-v5 of gymnasium 1.4.0
objective:
  description: Stay up until the time limit.
  metrics:
    steps: {expr: '1', at_least: 950}
return:
  kind: discounted
  gamma: 0.99
parameters:
  healthy_reward: 10
base:
  alive_bonus: {expr: healthy_reward * (not site_xpos_limit)}
  dist_penalty: {expr: '0.01 * site_xpos[0, 0] ** 2 + (site_xpos[0, 2] - 2) ** 2', weight: -1}
  vel_penalty: {expr: 0.001 * v1 ** 2 + 0.005 * v2 ** 2, weight: -1}
