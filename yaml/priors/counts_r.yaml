# Gruen et al. (2018), Table 1: the correlation of galaxies and matter.
r:
  prior: {min: 0, max: 1}
  ref: {min: 0.9, max: 1}
  proposal: 0.03
