Rminus1_stop: 0.02
Rminus1_cl_stop: 0.2
max_tries: 400d
learn_every: 200d
