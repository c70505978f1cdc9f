rewardkg: 1
name: corridor
description: Five states in a row. Action 0 moves left and action 1 moves right.
signals:
  s: {from: obs, range: [0, 4]}
  action: {from: action, range: [0, 1]}
endings:
  at_goal: {when: s == 4, outcome: success}
dynamics:
  start: 0
  transitions:
    - [0, 0, 0]
    - [0, 1, 1]
    - [1, 0, 0]
    - [1, 1, 2]
    - [2, 0, 1]
    - [2, 1, 3]
    - [3, 0, 2]
    - [3, 1, 4]
