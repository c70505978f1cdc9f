rewardkg: 1
name: corridor
version: 1.0.0
description: Charge 1 a step, and pay 10 instead on reaching the goal.
environment: corridor
provenance:
  author: rewardkg
objective: {description: Reach the end of the corridor.}
return: {kind: discounted, gamma: 0.9}
base:
  arrival: {expr: at_goal, weight: 10, sign: bonus}
  time: {expr: not at_goal, weight: -1, sign: penalty}
examples:
  direct:
    start: {s: 0}
    steps: [{s: 1}, {s: 2}, {s: 3}, {s: 4}]
    expect: {rewards: [-1, -1, -1, 10], return: 4.58}
  one_stall:
    start: {s: 0}
    steps: [{s: 0}, {s: 1}, {s: 2}, {s: 3}, {s: 4}]
    expect: {return: 3.122}
preferences:
  - [direct, one_stall]
