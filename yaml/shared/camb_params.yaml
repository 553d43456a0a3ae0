# Passes our cosmological parameters on to Cobaya's camb. Include it after their priors.
omegab: {drop: True}
omnuh2: {drop: True}
ombh2: {value: "lambda omegab, H0: omegab * (H0 / 100) ** 2", derived: False}
omch2:
  value: "lambda omegam, omegab, omnuh2, H0: (omegam - omegab) * (H0 / 100) ** 2 - omnuh2"
  derived: False
omnuh2_active: {value: "lambda omnuh2: omnuh2", derived: False}
sigma8: {latex: \sigma_8}
S8: {derived: "lambda sigma8, omegam: sigma8 * (omegam / 0.3) ** 0.5", latex: S_8}
