# The real DES Y1 3x2pt data. Get it with
#   cobaya-install likelihoods.TwoPoint --packages-path packages
# or give `data_file` a SACC, twopoint FITS or .dataset copy.
theory:
  cobaya_theories.Halofit:
    linear: camb_emulator
  cobaya_theories.Limber:
likelihood:
  likelihoods.TwoPoint:
    data_file:
    statistics: [xip, xim, gammat, wtheta]
    cuts: !defaults shared/des_y1_cuts
params: !defaults
  - priors/two_point_des
  - priors/m_des
  - priors/two_point_cosmology
sampler:
  mcmc: !defaults shared/mcmc
output: chains/real_des_y1_3x2pt
