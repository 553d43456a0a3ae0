# The paper says only "flat". This runs from a Gaussian field to over 3 sigma past its widest result.
dS3:
  prior: {min: -1.0, max: 1.5}
  ref: {dist: norm, loc: 0.0, scale: 0.05}
  proposal: 0.05
