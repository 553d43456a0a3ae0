# DES & SPT (2019), section VI.4: the data alone calibrate the shear.
m1:
  prior: {min: -1, max: 1}
  ref: {dist: norm, loc: 0.012, scale: 0.02}
  proposal: 0.05
m2:
  prior: {min: -1, max: 1}
  ref: {dist: norm, loc: 0.012, scale: 0.02}
  proposal: 0.05
m3:
  prior: {min: -1, max: 1}
  ref: {dist: norm, loc: 0.012, scale: 0.02}
  proposal: 0.05
m4:
  prior: {min: -1, max: 1}
  ref: {dist: norm, loc: 0.012, scale: 0.02}
  proposal: 0.05
