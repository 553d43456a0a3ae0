# Real 6x2pt data: 5x2pt of DES Y1 and CMB lensing, and Planck's lensing band powers.
# The kappa map is Planck's, not the paper's SPT+Planck one. `lensplit-covariance des-y1-planck`
# assembles the data file. Get the band powers with
#   cobaya-install likelihoods.PlanckLensing --packages-path packages
theory:
  cobaya_theories.Halofit:
    linear: camb_emulator
  cobaya_theories.Limber:
likelihood:
  likelihoods.TwoPoint:
    data_file: des_y1_planck_5x2pt.fits
    cuts: !defaults shared/des_y1_cuts
  likelihoods.PlanckLensing:
    release: 2018  # the paper has 2015
params: !defaults
  - priors/two_point_des
  - priors/m_des
  - priors/two_point_cosmology
sampler:
  mcmc: !defaults shared/mcmc
output: chains/real_des_y1_planck_6x2pt
