# Density split statistics of SIMULATED DES Y1 data, with the (b, r) model, blind.
# First make the secret: lensplit blind init blinding.secret
theory:
  cobaya_theories.Halofit:
    linear: eisenstein_hu
  cobaya_theories.DensitySplit:
likelihood:
  likelihoods.DensitySplit:
    data_file: des_density_split.fits
    blinding:
      secret: blinding.secret
      parameters: {omegam: 0.05, sigma8: 0.07}  # the expected error of each
params: !defaults
  - priors/split_cosmology
  - priors/counts_b
  - priors/counts_r
  - priors/split_des_metacalibration  # or priors/split_des_im3shape
sampler:
  mcmc: !defaults shared/mcmc
output: chains/des_br_blind
