# One evaluation of SIMULATED DES density split statistics with Cobaya's own Planck lensing
# likelihood, on Cobaya's camb. For a chain, change the sampler to mcmc. Get Planck's data with
#   cobaya-install planck_2018_lensing.CMBMarged --packages-path packages
theory:
  camb: !defaults shared/camb_theory
  cobaya_theories.DensitySplit:
likelihood:
  likelihoods.DensitySplit:
    data_file: des_density_split.fits
  planck_2018_lensing.CMBMarged:
params: !defaults
  - priors/split_cosmology
  - priors/counts_b
  - priors/split_des_metacalibration
  - shared/camb_fixed_split
  - shared/camb_params
sampler:
  evaluate:
output: chains/camb_des_b_planck
