theory:
  cobaya_theories.Halofit:
    linear: eisenstein_hu
  cobaya_theories.DensitySplit: null
likelihood:
  likelihoods.DensitySplit:
    data_file: sdss_density_split.fits
    statistics:
    - split_counts
params:
  omegam: 0.286
  sigma8: 0.82
  b:
    prior:
      min: 1.45
      max: 1.65
sampler:
  cobaya_tools.Nautilus:
    n_live: 100
    n_eff: 100
    f_live: 0.3
    n_networks: 0
    seed: 1
output: chain
