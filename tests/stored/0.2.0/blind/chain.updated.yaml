theory:
  cobaya_theories.Halofit:
    linear: eisenstein_hu
    stop_at_error: true
    speed: 2000
    params:
      omegab:
        value: 0.047
        latex: \Omega_\mathrm{b}
      H0:
        value: 70.0
        latex: H_0
      ns:
        value: 0.96
        latex: n_\mathrm{s}
      omnuh2:
        value: 0.0
        latex: \Omega_\nu h^2
      As:
        derived: true
        latex: A_\mathrm{s}
      sigma8:
        derived: true
        latex: \sigma_8
      S8:
        derived: true
        latex: S_8
    version: 0.2.0
    input_params:
    - omegam
    - sigma8
    - omegab
    - H0
    - ns
    - omnuh2
    output_params:
    - As
    - S8
  cobaya_theories.DensitySplit:
    k_max: 10
    stop_at_error: true
    speed: 3000
    version: 0.2.0
    input_params: []
    output_params: []
likelihood:
  likelihoods.DensitySplit:
    data_file: sdss_density_split.fits
    theta_min: null
    theta_max: null
    quantiles: null
    source_bins: null
    statistics: null
    count_floor: 0.002
    blinding:
      secret: secret.txt
      parameters:
        omegam: 0.02
    n_parameters: null
    prefix: null
    stop_at_error: true
    speed: 20000
    type: []
    version: 0.2.0+0f29c1524d68c3f5
    simulated: true
    description: 'Simulated: the model with no noise. Covariance: 960 log-normal mocks.'
    secret_id: id-940d090614038af4
    input_params:
    - m1
    output_params: []
params:
  omegam:
    prior:
      min: 0.1
      max: 0.9
    ref: 0.29
    proposal: 0.02
  sigma8:
    derived: true
    latex: \sigma_8
    value: 0.82
  omegab:
    value: 0.047
    latex: \Omega_\mathrm{b}
  H0:
    value: 70.0
    latex: H_0
  ns:
    value: 0.96
    latex: n_\mathrm{s}
  omnuh2:
    value: 0.0
    latex: \Omega_\nu h^2
  As:
    derived: true
    latex: A_\mathrm{s}
  S8:
    derived: true
    latex: S_8
  b:
    prior:
      min: 0.8
      max: 2.5
    ref:
      dist: norm
      loc: 1.55
      scale: 0.08
    proposal: 0.02
    latex: b
  r:
    value: 1.0
    latex: r
  alpha0:
    value: 1.0
    latex: \alpha_0
  alpha1:
    value: 0.0
    latex: \alpha_1
  dS3:
    value: 0.0
    latex: \Delta S_3/S_3
  dz_lens:
    value: 0.0
    latex: \Delta z_\mathrm{l}
  dz_src1:
    value: 0.0
    latex: \Delta z_\mathrm{s}^{1}
  m1:
    value: 0.0
    latex: m_{1}
  b_src1:
    value: 0.0
    latex: b_\mathrm{s}^{1}
  A_IA:
    value: 0.0
    latex: A_\mathrm{IA}
  eta_IA:
    value: 0.0
    latex: \eta_\mathrm{IA}
sampler:
  mcmc:
    sampler_type: mcmc
    supports_periodic_params: true
    burn_in: 0
    max_tries: 400d
    covmat: null
    covmat_params: null
    proposal_scale: 2.4
    output_every: 60s
    learn_every: 40d
    temperature: 1
    learn_proposal: true
    learn_proposal_Rminus1_max: 2.0
    learn_proposal_Rminus1_max_early: 30.0
    learn_proposal_Rminus1_min: 0.0
    max_samples: 40
    Rminus1_stop: 0.01
    Rminus1_cl_stop: 0.2
    Rminus1_cl_level: 0.95
    Rminus1_single_split: 4
    measure_speeds: false
    oversample_power: 0.4
    oversample_thin: true
    drag: false
    blocking:
    - - 1
      - - omegam
    - - 1
      - - b
    callback_function: null
    callback_every: null
    seed: 1
    check_every: null
    oversample: null
    drag_limits: null
    fallback_covmat_scale: 4
    version: 3.6.2
output: chain
version: 3.6.2
