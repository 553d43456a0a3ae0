# Density split statistics of SIMULATED SDSS data, with the (b, r) model.
theory:
  cobaya_theories.Halofit:
    linear: eisenstein_hu
  cobaya_theories.DensitySplit:
likelihood:
  likelihoods.DensitySplit:
    data_file: sdss_density_split.fits
params: !defaults
  - priors/split_cosmology
  - priors/counts_b
  - priors/counts_r
  - priors/split_sdss
sampler:
  mcmc: !defaults shared/mcmc
output: chains/sdss_br
