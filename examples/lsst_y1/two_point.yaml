# The 3x2pt of a SIMULATED survey like LSST Y1, after the DESC Science Requirements Document
# (arXiv:1809.01669). docs/forecasts.md says which numbers are our assumptions.
output: run/lsst_y1_3x2pt.fits
area_deg2: 12300
angles: {min_arcmin: 2.5, max_arcmin: 250, n_bins: 15}
lenses:
  smail: {z0: 0.26, alpha: 0.94, beta: 2, z_max: 3.5, sigma_z: 0.03, edges: [0.2, 0.4, 0.6, 0.8, 1.0, 1.2]}
  total_density_arcmin2: 18
sources:
  smail: {z0: 0.13, alpha: 0.78, beta: 2, z_max: 3.5, sigma_z: 0.05, n_bins: 5}
  total_density_arcmin2: 10
  sigma_e: 0.26
params:
  omegam: 0.3156
  sigma8: 0.831
  omegab: 0.0492
  H0: 67.27
  ns: 0.9645
  omnuh2: 0.000645
  b1: 1.562
  b2: 1.733
  b3: 1.913
  b4: 2.101
  b5: 2.293
  A_IA: 0.5
