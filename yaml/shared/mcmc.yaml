Rminus1_stop: 0.02
Rminus1_cl_stop: 0.2
max_tries: 400d
learn_every: 200d
# Learn early, since a shipped proposal is only a start once the data or the cuts change.
learn_proposal_Rminus1_max: 30
