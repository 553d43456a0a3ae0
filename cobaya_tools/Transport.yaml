# Importance sampling from a mixture of fitted maps, for the posterior and the evidence.

n_eff: 4000         # effective samples at which to stop, once the other tests pass too
max_calls:          # past these, it ends with an error. Default: 100 n_eff, or 400000 if more

processes: 1        # on this machine. Under mpirun, the ranks share the work instead.
checkpoint_every: 10  # seconds
seed:

sampler_type: nested  # tells GetDist that the samples are weighted and independent
