# Gruen et al. (2018), Table 1, for im3shape shapes. Source bins 1 to 3 are its bins 2 to 4.
dz_lens:
  prior: {dist: norm, loc: 0.003, scale: 0.008}
  proposal: 0.008
dz_src1:
  prior: {dist: norm, loc: -0.024, scale: 0.018}
  proposal: 0.018
dz_src2:
  prior: {dist: norm, loc: -0.003, scale: 0.016}
  proposal: 0.016
dz_src3:
  prior: {dist: norm, loc: -0.057, scale: 0.031}
  proposal: 0.031
m1:
  prior: {dist: norm, loc: 0.0, scale: 0.029}
  proposal: 0.029
m2:
  prior: {dist: norm, loc: 0.0, scale: 0.029}
  proposal: 0.029
m3:
  prior: {dist: norm, loc: 0.0, scale: 0.029}
  proposal: 0.029
# The paper gives no prior for the bias of the sources that overlap the tracers. This runs from no
# clustering to twice that of the matter.
b_src1:
  prior: {min: 0, max: 2}
  ref: {dist: norm, loc: 1.0, scale: 0.2}
  proposal: 0.4
