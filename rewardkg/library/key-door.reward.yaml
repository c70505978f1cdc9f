rewardkg: 1
name: key-door
version: 1.0.0
description: A staged task, to fetch the key and then open the door. Memory holds the stage.
environment:
  parameters:
    key: {value: 2, unit: m}
    door: {value: -3, unit: m}
    reach: {value: 0.25, unit: m}
  signals:
    x: {unit: m, range: [-5, 5]}
  endings:
    at_door: {when: abs(x - door) <= reach}
provenance:
  author: rewardkg
  source: Reward machines (Toro Icarte et al., 2018), with shaping after Ng, Harada and Russell (1999)
objective:
  description: Come to the door with the key.
  metrics:
    opened: {expr: at_door and has_key, over: last, at_least: 0.9}
return: {kind: discounted, gamma: 0.9}
memory:
  has_key:
    initial: 0
    update: has_key or abs(x - key) <= reach
base:
  opened: {expr: at_door and has_key, weight: 10, sign: bonus}
shaping:
  way_left:
    potential: abs(x - door) if has_key else abs(x - key) + abs(key - door)
    weight: -1
examples:
  key_first:
    start: {x: 0}
    steps: [{x: 2}, {x: 0}, {x: -3}]
    expect:
      terms: {opened: [0, 0, 10], way_left: [2.5, 2.3, 3]}
  no_key:
    start: {x: 0}
    steps: [{x: -3}]
    expect: {rewards: [7]}
preferences:
  - [key_first, no_key]
