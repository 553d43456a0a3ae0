# The likelihoods tell this theory their bins and angles.

# On a Boltzmann code, the wavenumber [1/Mpc] past which P(k) continues as a power law.
k_max: 10

stop_at_error: True
speed: 3000
