rewardkg: 1
name: adroithandpen-v1
version: 1.0.0
environment:
  gymnasium: gymnasium_robotics:AdroitHandPen-v1
  dt: 0.01
  max_steps: 200
  time_limit: truncate
  signals:
    xpos: {from: env.data.xpos, shape: [30, 3]}
    site_xpos: {from: env.data.site_xpos, shape: [32, 3]}
    pen_length: {from: env.pen_length}
    tar_length: {from: env.tar_length}
    own_reward: {from: reward, kind: reward}
    obs: {from: obs, shape: [45]}
    action: {from: action, shape: [24], range: [-1, 1]}
    success: {from: info.success, range: [0, 1], initial: 0}
provenance:
  author: rewardkg
  source: Imported from AdroitHandPen-v1 of gymnasium-robotics 1.4.2
objective:
  description: Succeed at the task.
  metrics:
    success: {expr: success, over: last, at_least: 0.9}
return:
  kind: discounted
  gamma: 0.99
define:
  goal_distance: norm(xpos[28] - site_xpos[0])
  obj_orien: (site_xpos[28] - site_xpos[29]) / pen_length
  orien_similarity: obj_orien @ ((site_xpos[30] - site_xpos[31]) / tar_length)
base:
  goal_distance: {expr: goal_distance, weight: -1}
  orien_similarity: {expr: orien_similarity}
  goal_distance_bonus: {expr: goal_distance < 0.075 and orien_similarity > 0.9, weight: 10}
  goal_achieved: {expr: goal_distance < 0.075 and orien_similarity > 0.95, weight: 50}
  xpos_penalty: {expr: 'xpos[28, 2] < 0.075', weight: -5}
