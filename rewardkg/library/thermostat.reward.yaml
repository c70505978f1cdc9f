rewardkg: 1
name: thermostat
version: 1.0.0
description: Pay for comfort, and charge for running at full power.
environment:
  signals:
    temperature: {unit: °C, range: [-10, 50]}
    action: {range: [0, 1], description: The share of full power.}
  endings: {}
provenance:
  author: rewardkg
objective:
  description: Keep the room within a degree of the set point, without waste.
  metrics:
    comfort: {expr: comfortable, over: mean, at_least: 0.9}
return: {kind: average}
parameters:
  set_point: {value: 21, unit: °C}
  band: {value: 1, unit: °C}
define:
  comfortable: abs(temperature - set_point) <= band
base:
  comfort: {expr: 1 if comfortable else -1, range: [-1, 1]}
  full_power: {expr: action >= 1, weight: -0.2, sign: penalty}
examples:
  each_case:
    steps:
      - {temperature: 21.5, action: 0.5}
      - {action: 1}
      - {temperature: 18, action: 0.5}
      - {action: 1}
    expect: {rewards: [1, 0.8, -1, -1.2]}
