rewardkg: 1
name: reacher-v5
version: 1.0.0
environment:
  gymnasium: Reacher-v5
  dt: 0.02
  max_steps: 50
  time_limit: truncate
  signals:
    fingertip_xpos: {from: env.data.body("fingertip").xpos, shape: [3]}
    target_xpos: {from: env.data.body("target").xpos, shape: [3]}
    action: {from: action, shape: [2], range: [-1, 1]}
    own_reward: {from: reward, kind: reward}
    obs: {from: obs, shape: [10]}
    reward_dist: {from: info.reward_dist, initial: 0}
    reward_ctrl: {from: info.reward_ctrl, initial: 0}
provenance:
  author: rewardkg
  source: Imported from Reacher-v5 of gymnasium 1.4.0
objective:
  description: Touch the target.
  metrics:
    gap: {expr: norm(fingertip_xpos - target_xpos), over: last, at_most: 0.02}
return:
  kind: discounted
  gamma: 0.99
parameters:
  reward_dist_weight: 1
  reward_control_weight: 1
base:
  dist: {expr: norm(fingertip_xpos - target_xpos) * reward_dist_weight, weight: -1}
  ctrl: {expr: sum(action ** 2) * reward_control_weight, weight: -1}
