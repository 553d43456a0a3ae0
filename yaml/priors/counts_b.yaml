# Gruen et al. (2018), Table 1: linear bias and Poisson counts.
b:
  prior: {min: 0.8, max: 2.5}
  ref: {dist: norm, loc: 1.54, scale: 0.02}
  proposal: 0.02
