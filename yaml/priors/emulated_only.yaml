# An external prior for nested sampling, which starts from the whole prior. It leaves out the 3%
# where less than half of the matter is cold, and a step would call CAMB. logZ stays the same as
# long as the posterior does not reach that corner.
emulated_only: >-
  lambda omegam, omegab, omnuh2, H0: 0 if omegab + omnuh2 / (H0 / 100) ** 2 < omegam / 2 else -np.inf
