# Gruen et al. (2018), Table 1, for SDSS.
dz_lens:
  prior: {dist: norm, loc: 0.002, scale: 0.006}
  proposal: 0.006
dz_src1:
  prior: {dist: norm, loc: -0.014, scale: 0.011}
  proposal: 0.011
m1:
  prior: {dist: norm, loc: 0.0, scale: 0.05}
  proposal: 0.05
# The paper gives no prior for the bias of the sources that overlap the tracers. This runs from no
# clustering to twice that of the matter.
b_src1:
  prior: {min: 0, max: 2}
  ref: {dist: norm, loc: 1.0, scale: 0.2}
  proposal: 0.4
