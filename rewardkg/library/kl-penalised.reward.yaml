rewardkg: 1
name: kl-penalised
version: 1.0.0
description: A reward model's score on the last token, less a KL penalty on every token.
environment:
  max_steps: 1024
  time_limit: terminate
  signals:
    score: {kind: reward, description: The reward model's score of the text so far.}
    log_prob: {range: [null, 0], description: Of the token under the policy.}
    reference_log_prob: {range: [null, 0], description: Of the token under the frozen reference.}
  endings:
    end_of_text: {when: terminated}
provenance:
  author: rewardkg
  source: Fine-Tuning Language Models from Human Preferences (Ziegler et al., 2019)
objective:
  description: Write what the reward model prefers, and stay close to the reference model.
  metrics:
    divergence: {expr: log_ratio, over: sum, at_most: 10}
return: {kind: undiscounted}
parameters:
  beta: 0.05
define:
  log_ratio: log_prob - reference_log_prob
base:
  preference: {expr: score if terminated else 0}
  divergence: {expr: -beta * log_ratio}
examples:
  two_tokens:
    steps:
      - {score: 0, log_prob: -1, reference_log_prob: -3}
      - {score: 1.5, log_prob: -2, reference_log_prob: -1, terminated: true}
    expect: {rewards: [-0.1, 1.55], return: 1.45}
