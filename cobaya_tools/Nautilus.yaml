# Importance nested sampling with nautilus (Lange 2023), for the evidence and the posterior.

n_live: 1000     # live points
n_eff: 5000      # effective sample size at which to stop; logZstd is about 1/sqrt(n_eff)
f_live: 0.01     # share of the evidence left in the live points when exploration ends
n_networks: 1    # neural networks that learn each boundary
discard_exploration: False  # True removes a small bias of logZ, and takes longer

processes: 1     # on this machine. Under mpirun, the ranks share the work instead.
checkpoint_every: 30  # seconds
seed:

sampler_type: nested
