theory:
  cobaya_theories.Halofit: null
  cobaya_theories.Limber: null
likelihood:
  likelihoods.TwoPoint:
    statistics:
    - xip
params:
  omegam:
    prior:
      min: 0.2
      max: 0.5
    ref: 0.28
    proposal: 0.01
  sigma8:
    prior:
      min: 0.5
      max: 1.1
    ref: 0.8
    proposal: 0.01
  A_IA: 0.5
  eta_IA: 0
sampler:
  mcmc:
    max_samples: 40
    seed: 1
    measure_speeds: false
    max_tries: 400d
output: chain
