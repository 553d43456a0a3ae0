# The density split of a SIMULATED survey with the area and sources of LSST Y1. The tracers are our
# assumption, and the apertures are wide so that the mocks are quick; see docs/forecasts.md.
output: run/lsst_y1_split.fits
area_deg2: 12300
angles: {min_arcmin: 90, max_arcmin: 600, n_bins: 4}
lenses:
  gaussian: [[0.35, 0.07]]
  density_arcmin2: 0.01
sources:
  smail: {z0: 0.13, alpha: 0.78, beta: 2, z_max: 3.5, sigma_z: 0.05, edges: [0.55, 0.95, 3.5]}
  total_density_arcmin2: 10
  sigma_e: 0.26
density_split:
  aperture_arcmin: 90
  n_quantiles: 5
  max_masked_fraction: 0.1
  nside: 128
  n_mocks: 200
  n_kept_back: 0
params: {omegam: 0.3156, sigma8: 0.831, omegab: 0.0492, H0: 67.27, ns: 0.9645, b: 1.6}
