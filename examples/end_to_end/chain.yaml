# The b model, fitted to the SIMULATED survey. It has no photo-z or shear calibration errors.
theory:
  cobaya_theories.Halofit:
    linear: eisenstein_hu
  cobaya_theories.DensitySplit:
likelihood:
  likelihoods.DensitySplit:
    data_file: run/split.fits
params:
  omegam:
    prior: {min: 0.1, max: 0.9}
    ref: {dist: norm, loc: 0.35, scale: 0.02}
    proposal: 0.01
  sigma8:
    prior: {min: 0.2, max: 1.6}
    ref: {dist: norm, loc: 0.75, scale: 0.02}
    proposal: 0.01
sampler:
  mcmc:
    Rminus1_stop: 0.02
    seed: 1
output: run/chain
