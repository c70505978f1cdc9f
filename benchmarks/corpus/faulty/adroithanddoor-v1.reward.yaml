rewardkg: 1
name: adroithanddoor-v1
version: 1.0.0
environment:
  gymnasium: gymnasium_robotics:AdroitHandDoor-v1
  dt: 0.01
  max_steps: 200
  time_limit: truncate
  signals:
    site_xpos: {from: env.data.site_xpos, shape: [29, 3]}
    goal_distance: {from: 'env.data.qpos[28]'}
    qvel: {from: env.data.qvel, shape: [30]}
    own_reward: {from: reward, kind: reward}
    obs: {from: obs, shape: [39]}
    action: {from: action, shape: [28], range: [-1, 1]}
    success: {from: info.success, range: [0, 1], initial: 0}
provenance:
  author: rewardkg
  source: Imported from AdroitHandDoor-v1 of gymnasium-robotics 1.4.2
objective:
  description: Reach the handle and open the door.
  metrics:
    opened: {expr: goal_distance, over: last, at_least: 1.35}
    reach: {expr: 'norm(site_xpos[0] - site_xpos[28])', over: mean, at_most: 0.1}
return:
  kind: discounted
  gamma: 0.99
base:
  palm_pos_bonus: {expr: 'norm(site_xpos[0] - site_xpos[28])', weight: 0.1}
  goal_distance_penalty: {expr: (goal_distance - 1.57) * (goal_distance - 1.57), weight: -0.1}
  qvel_penalty: {expr: sum(qvel ** 2), weight: -1e-05}
  goal_distance_bonus: {expr: goal_distance > 0.2, weight: 2}
  goal_distance_bonus_2: {expr: goal_distance > 1, weight: 8}
  goal_distance_bonus_3: {expr: goal_distance > 1.35, weight: 10}
