# The real cross-correlations of DES Y1 with CMB lensing, alone.
# The kappa map is Planck's, not the paper's SPT+Planck one. `lensplit-covariance des-y1-planck`
# assembles the data file.
theory:
  cobaya_theories.Halofit:
    linear: camb_emulator
  cobaya_theories.Limber:
likelihood:
  likelihoods.TwoPoint:
    data_file: des_y1_planck_5x2pt.fits
    statistics: [galaxy_cmbkappa, shear_cmbkappa]
    cuts: !defaults shared/des_y1_cuts
params: !defaults
  - priors/two_point_des
  - priors/m_des
  - priors/two_point_cosmology
sampler:
  mcmc: !defaults shared/mcmc
output: chains/real_des_y1_planck_cross
