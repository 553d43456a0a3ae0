# Real 5x2pt data of DES Y1 and CMB lensing, with wide priors on the shear calibration.
# The kappa map is Planck's, not the paper's SPT+Planck one. `lensplit-covariance des-y1-planck`
# assembles the data file.
theory:
  cobaya_theories.Halofit:
    linear: camb_emulator
  cobaya_theories.Limber:
likelihood:
  likelihoods.TwoPoint:
    data_file: des_y1_planck_5x2pt.fits
    cuts: !defaults shared/des_y1_cuts
params: !defaults
  - priors/two_point_des
  - priors/m_free
  - priors/two_point_cosmology
sampler:
  mcmc: !defaults shared/mcmc
output: chains/real_des_y1_planck_5x2pt_free_m
