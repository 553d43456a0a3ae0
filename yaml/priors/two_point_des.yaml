# DES & SPT (2019), Table 1, for the nuisance parameters other than the shear calibration.
b1:
  prior: {min: 0.8, max: 3.0}
  ref: {dist: norm, loc: 1.45, scale: 0.04}
  proposal: 0.04
b2:
  prior: {min: 0.8, max: 3.0}
  ref: {dist: norm, loc: 1.65, scale: 0.04}
  proposal: 0.04
b3:
  prior: {min: 0.8, max: 3.0}
  ref: {dist: norm, loc: 1.65, scale: 0.04}
  proposal: 0.04
b4:
  prior: {min: 0.8, max: 3.0}
  ref: {dist: norm, loc: 1.95, scale: 0.04}
  proposal: 0.04
b5:
  prior: {min: 0.8, max: 3.0}
  ref: {dist: norm, loc: 2.0, scale: 0.04}
  proposal: 0.04
dz_lens1:
  prior: {dist: norm, loc: 0.0, scale: 0.007}
  proposal: 0.007
dz_lens2:
  prior: {dist: norm, loc: 0.0, scale: 0.007}
  proposal: 0.007
dz_lens3:
  prior: {dist: norm, loc: 0.0, scale: 0.006}
  proposal: 0.006
dz_lens4:
  prior: {dist: norm, loc: 0.0, scale: 0.01}
  proposal: 0.01
dz_lens5:
  prior: {dist: norm, loc: 0.0, scale: 0.01}
  proposal: 0.01
dz_src1:
  prior: {dist: norm, loc: -0.001, scale: 0.016}
  proposal: 0.016
dz_src2:
  prior: {dist: norm, loc: -0.019, scale: 0.013}
  proposal: 0.013
dz_src3:
  prior: {dist: norm, loc: 0.009, scale: 0.011}
  proposal: 0.011
dz_src4:
  prior: {dist: norm, loc: -0.018, scale: 0.022}
  proposal: 0.022
A_IA:
  prior: {min: -5, max: 5}
  ref: {dist: norm, loc: 0.45, scale: 0.1}
  proposal: 0.1
eta_IA:
  prior: {min: -5, max: 5}
  ref: {dist: norm, loc: 0.0, scale: 0.5}
  proposal: 1.0
