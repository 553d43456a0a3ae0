# Gruen et al. (2018), Table 1: shot noise that depends on the density.
alpha0:
  prior: {min: 0.1, max: 3.0}
  ref: {dist: norm, loc: 1.0, scale: 0.05}
  proposal: 0.05
alpha1:
  prior: {min: -1.0, max: 4.0}
  ref: {dist: norm, loc: 0.0, scale: 0.1}
  proposal: 0.1
