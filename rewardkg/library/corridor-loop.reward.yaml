# Flawed on purpose: `check` warns `reward-loop`.
rewardkg: 1
name: corridor-loop
version: 1.0.0
description: Pay for each move right, and so for pacing to and fro.
environment: corridor
provenance:
  author: rewardkg
objective: {description: Reach the end of the corridor.}
return: {kind: discounted, gamma: 0.9}
base:
  moved_right: {expr: s > prev(s), weight: 2}
examples:
  finishing:
    start: {s: 0}
    steps: [{s: 1}, {s: 2}, {s: 3}, {s: 4}]
    expect: {return: 6.878}
