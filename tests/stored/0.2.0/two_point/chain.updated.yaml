theory:
  cobaya_theories.Halofit:
    linear: camb_emulator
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
        value: 0.000645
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
    - As
    - omegab
    - H0
    - ns
    - omnuh2
    output_params:
    - sigma8
    - S8
  cobaya_theories.Limber:
    k_max: 10
    stop_at_error: true
    speed: 3000
    version: 0.2.0
    input_params: []
    output_params: []
likelihood:
  likelihoods.TwoPoint:
    data_file: des_5x2pt.fits
    statistics:
    - xip
    - shear_cmbkappa
    cuts: null
    theta_min: 20
    theta_max: null
    source_bins: null
    bin_average: true
    kappa_filter: null
    blinding: null
    n_parameters: null
    prefix: null
    stop_at_error: true
    speed: 10000
    type: []
    version: 0.2.0+f549e494f4a9ab20
    simulated: true
    description: 'Simulated: the model with no noise, for a survey like DES Y1 and
      a kappa map with white noise of 2e-07 sr. Covariance: analytic.'
    input_params:
    - m1
    - b1
    - b2
    - b3
    - b4
    - b5
    - m2
    - m3
    - m4
    - A_IA
    output_params: []
params:
  omegam:
    prior:
      min: 0.2
      max: 0.5
    ref: 0.28
    proposal: 0.01
  m1:
    latex: m_{1}
    prior:
      dist: norm
      loc: 0.012
      scale: 0.023
    proposal: 0.02
  eta_IA:
    latex: \eta_\mathrm{IA}
    value: 0
  As:
    latex: A_\mathrm{s}
    prior:
      min: 5.0e-10
      max: 5.0e-09
    ref: 2.5e-09
    proposal: 1.0e-10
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
    value: 0.000645
    latex: \Omega_\nu h^2
  sigma8:
    derived: true
    latex: \sigma_8
  S8:
    derived: true
    latex: S_8
  b1:
    value: 1.0
    latex: b_{1}
  b2:
    value: 1.0
    latex: b_{2}
  b3:
    value: 1.0
    latex: b_{3}
  b4:
    value: 1.0
    latex: b_{4}
  b5:
    value: 1.0
    latex: b_{5}
  dz_lens1:
    value: 0.0
    latex: \Delta z_\mathrm{l}^{1}
  dz_lens2:
    value: 0.0
    latex: \Delta z_\mathrm{l}^{2}
  dz_lens3:
    value: 0.0
    latex: \Delta z_\mathrm{l}^{3}
  dz_lens4:
    value: 0.0
    latex: \Delta z_\mathrm{l}^{4}
  dz_lens5:
    value: 0.0
    latex: \Delta z_\mathrm{l}^{5}
  dz_src1:
    value: 0.0
    latex: \Delta z_\mathrm{s}^{1}
  dz_src2:
    value: 0.0
    latex: \Delta z_\mathrm{s}^{2}
  dz_src3:
    value: 0.0
    latex: \Delta z_\mathrm{s}^{3}
  dz_src4:
    value: 0.0
    latex: \Delta z_\mathrm{s}^{4}
  m2:
    value: 0.0
    latex: m_{2}
  m3:
    value: 0.0
    latex: m_{3}
  m4:
    value: 0.0
    latex: m_{4}
  A_IA:
    prior:
      min: -5.0
      max: 5.0
    ref:
      dist: norm
      loc: 0.5
      scale: 0.4
    proposal: 0.1
    latex: A_\mathrm{IA}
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
        - As
    - - 2
      - - m1
        - A_IA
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
