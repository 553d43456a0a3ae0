Rminus1_stop: 0.02
Rminus1_cl_stop: 0.2
max_tries: 400d
learn_every: 200d
# Learn early, since the first proposal is only the Fisher matrix at the centre of each ref.
learn_proposal_Rminus1_max: 30
