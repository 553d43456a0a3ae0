# The two cross-correlations with CMB lensing, of SIMULATED DES Y1 data.
theory:
  cobaya_theories.Halofit:
    linear: camb_emulator
  cobaya_theories.Limber:
likelihood:
  likelihoods.TwoPoint:
    data_file: des_5x2pt.fits
    statistics: [galaxy_cmbkappa, shear_cmbkappa]
    cuts: !defaults shared/des_y1_cuts
params: !defaults
  - priors/two_point_des
  - priors/m_des
  - priors/two_point_cosmology
sampler:
  mcmc: !defaults shared/mcmc
output: chains/des_cross
