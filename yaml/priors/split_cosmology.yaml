# Gruen et al. (2018), Table 1. Halofit fixes omegab, H0 and ns at that table's values.
omegam:
  prior: {min: 0.1, max: 0.9}
  ref: {dist: norm, loc: 0.286, scale: 0.01}
  proposal: 0.01
  latex: \Omega_\mathrm{m}
sigma8:
  prior: {min: 0.2, max: 1.6}
  ref: {dist: norm, loc: 0.82, scale: 0.01}
  proposal: 0.01
