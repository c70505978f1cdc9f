- id: rewardkg-check
  name: rewardkg check
  description: Find the faults in reward specs, in the rewards that use them, and in those that lag behind their Python.
  entry: rewardkg check --dependents
  language: python
  files: \.(py|(reward|env)\.ya?ml|reward\.(ttl|nt|jsonld))$
  require_serial: true
