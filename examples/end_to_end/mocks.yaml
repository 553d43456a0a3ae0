# The mask, source weights and shape noise are those of the measurement. 200 mocks do for 72 rows.
measurement: run/catalogue/density_split.yaml
output: run/split.fits
params: {b: 1.54}
n_mocks: 220
n_kept_back: 20
