- id: rewardkg-check
  name: rewardkg check
  description: Find the faults in reward specs.
  entry: rewardkg check
  language: python
  files: \.(reward|env)\.ya?ml$
  require_serial: true
