# Density split statistics of SIMULATED DES Y1 data, with the b model.
theory:
  cobaya_theories.Halofit:
    linear: eisenstein_hu
  cobaya_theories.DensitySplit:
likelihood:
  likelihoods.DensitySplit:
    data_file: des_density_split.fits
params: !defaults
  - priors/split_cosmology
  - priors/counts_b
  - priors/split_des_metacalibration  # or priors/split_des_im3shape
sampler:
  mcmc: !defaults shared/mcmc
output: chains/des_b
