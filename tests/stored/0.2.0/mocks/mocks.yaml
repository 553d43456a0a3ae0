survey: {area_deg2: 400, mean_count: 44.2, redshifts: [[0.744, 0.25]], sources_per_arcmin2: 0.1, sigma_e: 0.1}
params: {b: 1.54}
lmax: 64
nside_lines: 128
n_mocks: 3
n_kept_back: 0
folder: made
output: data.fits
figures: false
