# 5x2pt of SIMULATED DES Y1 data, with wide priors on the shear calibration.
theory:
  cobaya_theories.Halofit:
    linear: camb_emulator
  cobaya_theories.Limber:
likelihood:
  likelihoods.TwoPoint:
    data_file: des_5x2pt.fits
    cuts: !defaults shared/des_y1_cuts
params: !defaults
  - priors/two_point_des
  - priors/m_free
  - priors/two_point_cosmology
sampler:
  mcmc: !defaults shared/mcmc
output: chains/des_5x2pt_free_m
