# Planck's real lensing band powers alone, under the priors of DES. Get them with
#   cobaya-install likelihoods.PlanckLensing --packages-path packages
theory:
  cobaya_theories.Halofit:
    linear: camb_emulator
likelihood:
  likelihoods.PlanckLensing:
    release: 2018
params: !defaults priors/two_point_cosmology
sampler:
  mcmc: !defaults shared/mcmc
output: chains/real_planck_lensing
