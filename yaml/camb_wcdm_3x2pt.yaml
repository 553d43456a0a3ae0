# One evaluation of the real DES Y1 3x2pt likelihood in wCDM, on Cobaya's camb.
# For a chain, which takes hours, change the sampler to mcmc.
theory:
  camb: !defaults shared/camb_theory
  cobaya_theories.Limber:
likelihood:
  likelihoods.TwoPoint:
    data_file:
    cuts: !defaults shared/des_y1_cuts
params: !defaults
  - priors/w
  - priors/two_point_des
  - priors/m_des
  - priors/two_point_cosmology
  - shared/camb_params
sampler:
  evaluate:
output: chains/camb_wcdm_3x2pt
