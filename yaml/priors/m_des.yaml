# DES & SPT (2019), Table 1. It has a file of its own, since !defaults would mix it with m_free.
m1:
  prior: {dist: norm, loc: 0.012, scale: 0.023}
  proposal: 0.023
m2:
  prior: {dist: norm, loc: 0.012, scale: 0.023}
  proposal: 0.023
m3:
  prior: {dist: norm, loc: 0.012, scale: 0.023}
  proposal: 0.023
m4:
  prior: {dist: norm, loc: 0.012, scale: 0.023}
  proposal: 0.023
