rewardkg: 1
name: mjlab-cartpole-swingup
version: 1.0.0
environment:
  mjlab: Mjlab-Cartpole-Swingup
  dt: 0.05
  max_steps: 1000
  time_limit: truncate
  signals:
    cartpole_joint_pos:
      from: env.scene["cartpole"].data.joint_pos
      shape: [2]
      labels: [slider, hinge_1]
      range: [[-2.7, 2.7], [null, null]]
    action: {from: action, shape: [1]}
    cartpole_joint_vel:
      from: env.scene["cartpole"].data.joint_vel
      shape: [2]
      labels: [slider, hinge_1]
provenance:
  author: rewardkg
  source: Imported from Mjlab-Cartpole-Swingup of mjlab 1.6.1 (Apache-2.0)
objective:
  description: 'TODO: say what the policy should do, and add `metrics` with targets that measure it.'
return:
  kind: discounted
  gamma: 0.99
define:
  centered: (1 + exp(-0.5 * (cartpole_joint_pos['slider'] / 2 * 2.145966026289347) ** 2)) / 2
  small_control: (4 + max(1 - (action[0] / 1 * 0.9486832980505138) ** 2, 0)) / 5
  small_velocity: (1 + exp(-0.5 * (cartpole_joint_vel['hinge_1'] / 5 * 2.145966026289347) ** 2)) / 2
base:
  smooth_reward:
    expr: (cos(cartpole_joint_pos['hinge_1']) + 1) / 2 * centered * small_control * small_velocity
    per: second
