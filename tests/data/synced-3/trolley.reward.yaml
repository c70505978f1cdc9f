rewardkg: 1
name: trolley
version: 4.0.0
environment:
  gymnasium: trolley:Trolley
  max_steps: 50
  time_limit: truncate
  signals:
    gap: {from: env.gap, range: [-5, 5]}
    action: {from: action, shape: [1], range: [-1, 1]}
    own_reward: {from: reward, kind: reward}
    obs: {from: obs, shape: [2], range: [-5, 5]}
provenance:
  author: rewardkg
  source: Imported from Trolley
  revises: [2.0.0, 3.0.0]
  reason: Both.
  evidence: []
objective:
  description: Stop at the dock.
  metrics:
    miss: {expr: abs(gap), over: last, at_most: 0.2}
return:
  kind: discounted
  gamma: 0.99
base:
  far: {expr: abs(gap), weight: -0.4}
  effort: {expr: '(action ** 2)[0]', weight: -3}
# What the code was when it was last read. `rewardkg sync` keeps this; in a git conflict, take either side.
imported:
  roots: [trolley.py:Trolley]
  code:
    trolley.py: {Trolley: ssxfeqzz, Trolley.reset: 3jep7jsk, Trolley.step: 534okdyj, (imports): r3hjmdsr, (bytes): uxjobyjc}
  wrote:
    terms: {far: weight=-4e-01 expr=f4sth, effort: weight=-3e+00 expr=l2ubt}
    signals: {gap: from=usysh range=sc3uu, action: from=nnx5z shape=bafj5 range=meijn, own_reward: from=llgzr kind=llgzr, obs: from=bb4m5 shape=aoewn range=sc3uu}
    settings: {max_steps: value=5e+01, time_limit: value=r6plf}
  places:
    trolley.py: {terms.far: Trolley.step@66, terms.effort: Trolley.step@73, weights.far: Trolley.step@67, weights.effort: Trolley.step@74}
