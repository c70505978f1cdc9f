- id: rewardkg-check
  name: rewardkg check
  description: Find the faults in reward specs, and in the rewards that use them.
  entry: rewardkg check --dependents
  language: python
  files: \.((reward|env)\.ya?ml|reward\.(ttl|nt|jsonld))$
  require_serial: true
