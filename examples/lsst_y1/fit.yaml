# A fit of the SIMULATED file that two_point.yaml makes. Run it from this folder.
# The cuts and the priors are our assumptions.
theory:
  cobaya_theories.Halofit:
    linear: camb_emulator
  cobaya_theories.Limber:
likelihood:
  likelihoods.TwoPoint:
    data_file: run/lsst_y1_3x2pt.fits
    cuts:  # arcmin; for the lenses, about 21 Mpc/h at the centre of each bin
      xip: [5, 250]
      xim: [40, 250]
      gammat: {"1,*": [87, 250], "2,*": [55, 250], "3,*": [41, 250], "4,*": [34, 250], "5,*": [29, 250]}
      wtheta: {"1": [87, 250], "2": [55, 250], "3": [41, 250], "4": [34, 250], "5": [29, 250]}
params:
  omegam: {prior: {min: 0.1, max: 0.6}, ref: {dist: norm, loc: 0.3156, scale: 0.003}, proposal: 0.003}
  sigma8: {prior: {min: 0.5, max: 1.2}, ref: {dist: norm, loc: 0.831, scale: 0.003}, proposal: 0.003}
  omegab: {prior: {min: 0.03, max: 0.07}, ref: {dist: norm, loc: 0.0492, scale: 0.002}, proposal: 0.002}
  H0: {prior: {min: 55, max: 91}, ref: {dist: norm, loc: 67.27, scale: 1}, proposal: 1}
  ns: {prior: {min: 0.87, max: 1.07}, ref: {dist: norm, loc: 0.9645, scale: 0.01}, proposal: 0.01}
  omnuh2: 0.000645
  b1: {prior: {min: 0.8, max: 3}, ref: {dist: norm, loc: 1.562, scale: 0.01}, proposal: 0.01}
  b2: {prior: {min: 0.8, max: 3}, ref: {dist: norm, loc: 1.733, scale: 0.01}, proposal: 0.01}
  b3: {prior: {min: 0.8, max: 3}, ref: {dist: norm, loc: 1.913, scale: 0.01}, proposal: 0.01}
  b4: {prior: {min: 0.8, max: 3}, ref: {dist: norm, loc: 2.101, scale: 0.01}, proposal: 0.01}
  b5: {prior: {min: 0.8, max: 3}, ref: {dist: norm, loc: 2.293, scale: 0.01}, proposal: 0.01}
  A_IA: {prior: {min: -5, max: 5}, ref: {dist: norm, loc: 0.5, scale: 0.02}, proposal: 0.02}
  eta_IA: {prior: {min: -5, max: 5}, ref: {dist: norm, loc: 0, scale: 0.2}, proposal: 0.2}
  dz_lens1: {prior: {dist: norm, loc: 0, scale: 0.005}, ref: {dist: norm, loc: 0, scale: 0.0025}, proposal: 0.0025}
  dz_lens2: {prior: {dist: norm, loc: 0, scale: 0.005}, ref: {dist: norm, loc: 0, scale: 0.0025}, proposal: 0.0025}
  dz_lens3: {prior: {dist: norm, loc: 0, scale: 0.005}, ref: {dist: norm, loc: 0, scale: 0.0025}, proposal: 0.0025}
  dz_lens4: {prior: {dist: norm, loc: 0, scale: 0.005}, ref: {dist: norm, loc: 0, scale: 0.0025}, proposal: 0.0025}
  dz_lens5: {prior: {dist: norm, loc: 0, scale: 0.005}, ref: {dist: norm, loc: 0, scale: 0.0025}, proposal: 0.0025}
  dz_src1: {prior: {dist: norm, loc: 0, scale: 0.004}, ref: {dist: norm, loc: 0, scale: 0.002}, proposal: 0.002}
  dz_src2: {prior: {dist: norm, loc: 0, scale: 0.004}, ref: {dist: norm, loc: 0, scale: 0.002}, proposal: 0.002}
  dz_src3: {prior: {dist: norm, loc: 0, scale: 0.004}, ref: {dist: norm, loc: 0, scale: 0.002}, proposal: 0.002}
  dz_src4: {prior: {dist: norm, loc: 0, scale: 0.004}, ref: {dist: norm, loc: 0, scale: 0.002}, proposal: 0.002}
  dz_src5: {prior: {dist: norm, loc: 0, scale: 0.004}, ref: {dist: norm, loc: 0, scale: 0.002}, proposal: 0.002}
  m1: {prior: {dist: norm, loc: 0, scale: 0.013}, ref: {dist: norm, loc: 0, scale: 0.0065}, proposal: 0.0065}
  m2: {prior: {dist: norm, loc: 0, scale: 0.013}, ref: {dist: norm, loc: 0, scale: 0.0065}, proposal: 0.0065}
  m3: {prior: {dist: norm, loc: 0, scale: 0.013}, ref: {dist: norm, loc: 0, scale: 0.0065}, proposal: 0.0065}
  m4: {prior: {dist: norm, loc: 0, scale: 0.013}, ref: {dist: norm, loc: 0, scale: 0.0065}, proposal: 0.0065}
  m5: {prior: {dist: norm, loc: 0, scale: 0.013}, ref: {dist: norm, loc: 0, scale: 0.0065}, proposal: 0.0065}
sampler:
  mcmc:
output: run/chain
