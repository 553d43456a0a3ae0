# A SIMULATED survey with the area and tracers of DES Y1, and one source bin.
survey:
  area_deg2: 1321
  mean_count: 44.2
  redshifts: [[0.744, 0.25]]  # the mean and width of each source bin
  sources_per_arcmin2: [1.0]
  sigma_e: 0.279
params: {omegam: 0.286, sigma8: 0.82, b: 1.54}
