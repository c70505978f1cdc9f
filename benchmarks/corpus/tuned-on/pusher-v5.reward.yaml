rewardkg: 1
name: pusher-v5
version: 1.0.0
environment:
  gymnasium: Pusher-v5
  dt: 0.05
  max_steps: 100
  time_limit: truncate
  signals:
    object_xpos: {from: env.data.body("object").xpos, shape: [3]}
    goal_xpos: {from: env.data.body("goal").xpos, shape: [3]}
    action: {from: action, shape: [7], range: [-2, 2]}
    tips_arm_xpos: {from: env.data.body("tips_arm").xpos, shape: [3]}
    own_reward: {from: reward, kind: reward}
    obs: {from: obs, shape: [23]}
    reward_dist: {from: info.reward_dist, initial: 0}
    reward_ctrl: {from: info.reward_ctrl, initial: 0}
    reward_near: {from: info.reward_near, initial: 0}
provenance:
  author: rewardkg
  source: Imported from Pusher-v5 of gymnasium 1.4.0
objective:
  description: Push the object to the goal.
  metrics:
    gap: {expr: norm(object_xpos - goal_xpos), over: last, at_most: 0.1}
return:
  kind: discounted
  gamma: 0.99
parameters:
  reward_dist_weight: 1
  reward_control_weight: 0.1
  reward_near_weight: 0.5
base:
  dist: {expr: norm(object_xpos - goal_xpos) * reward_dist_weight, weight: -1}
  ctrl: {expr: sum(action ** 2) * reward_control_weight, weight: -1}
  near: {expr: norm(object_xpos - tips_arm_xpos) * reward_near_weight, weight: -1}
