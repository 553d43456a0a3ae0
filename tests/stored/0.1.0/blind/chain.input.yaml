theory:
  cobaya_theories.Halofit:
    linear: eisenstein_hu
  cobaya_theories.DensitySplit: null
likelihood:
  likelihoods.DensitySplit:
    data_file: sdss_density_split.fits
    blinding:
      secret: secret.txt
      parameters:
        omegam: 0.02
params:
  omegam:
    prior:
      min: 0.1
      max: 0.9
    ref: 0.29
    proposal: 0.02
  sigma8: 0.82
sampler:
  mcmc:
    max_samples: 40
    seed: 1
output: chain
