# Planck's band powers of the CMB lensing potential, with their windows and linear corrections.

# 2018: marginalised over the CMB spectra. 2015: with those spectra fixed, as in DES & SPT (2019).
release: 2018

# A .dataset file in Cobaya's CMBlikes form, in place of the installed one of that release.
data_file:

# Likelihoods of this run that look like the same band powers, and whose errors are independent.
independent_of:

stop_at_error: True
speed: 5000
