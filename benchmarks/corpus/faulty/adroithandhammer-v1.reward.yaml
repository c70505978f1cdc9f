rewardkg: 1
name: adroithandhammer-v1
version: 1.0.0
environment:
  gymnasium: gymnasium_robotics:AdroitHandHammer-v1
  dt: 0.01
  max_steps: 200
  time_limit: truncate
  signals:
    site_xpos: {from: env.data.site_xpos, shape: [30, 3]}
    xpos: {from: env.data.xpos, shape: [31, 3]}
    qvel: {from: env.data.qvel, shape: [33]}
    own_reward: {from: reward, kind: reward}
    obs: {from: obs, shape: [46]}
    action: {from: action, shape: [26], range: [-1, 1]}
    success: {from: info.success, range: [0, 1], initial: 0}
provenance:
  author: rewardkg
  source: Imported from AdroitHandHammer-v1 of gymnasium-robotics 1.4.2
objective:
  description: Pick up the hammer and drive the nail.
  metrics:
    nail: {expr: goal_distance, over: last, at_most: 0.01}
    reach: {expr: 'norm(site_xpos[0] - xpos[30])', over: mean, at_most: 0.1}
return:
  kind: discounted
  gamma: 0.99
define:
  goal_distance: norm(site_xpos[28] - site_xpos[27])
base:
  palm_pos_bonus: {expr: 'norm(site_xpos[0] - xpos[30])', weight: 0.1}
  head_pos_penalty: {expr: 'norm(site_xpos[29] - site_xpos[28])', weight: -1}
  goal_distance: {expr: goal_distance, weight: -10}
  qvel_penalty: {expr: norm(qvel), weight: -0.01}
  xpos_bonus: {expr: 'xpos[30, 2] > 0.04 and site_xpos[29, 2] > 0.04', weight: 2}
  goal_distance_bonus: {expr: goal_distance < 0.02, weight: 25}
  goal_achieved: {expr: goal_distance < 0.01, weight: 75}
