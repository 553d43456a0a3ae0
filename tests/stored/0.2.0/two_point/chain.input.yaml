theory:
  cobaya_theories.Halofit: null
  cobaya_theories.Limber: null
likelihood:
  likelihoods.TwoPoint:
    data_file: des_5x2pt.fits
    statistics:
    - xip
    - shear_cmbkappa
    theta_min: 20
params:
  omegam:
    prior:
      min: 0.2
      max: 0.5
    ref: 0.28
    proposal: 0.01
  m1:
    prior:
      dist: norm
      loc: 0.012
      scale: 0.023
    proposal: 0.02
  eta_IA: 0
  As:
    prior:
      min: 5.0e-10
      max: 5.0e-09
    ref: 2.5e-09
    proposal: 1.0e-10
sampler:
  mcmc:
    max_samples: 40
    seed: 1
    measure_speeds: false
    max_tries: 400d
output: chain
