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
    - sigma8
    - omegab
    - H0
    - ns
    - omnuh2
    output_params:
    - As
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
    data_file: null
    statistics:
    - xip
    cuts: null
    theta_min: null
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
    version: 0.2.0+d8042a58ac3bb7be
    simulated: false
    description: null
    input_params:
    - A_IA
    - b1
    - b2
    - b3
    - b4
    - b5
    - m1
    - m2
    - m3
    - m4
    output_params: []
params:
  omegam:
    prior:
      min: 0.2
      max: 0.5
    ref: 0.28
    proposal: 0.01
  sigma8:
    latex: \sigma_8
    prior:
      min: 0.5
      max: 1.1
    ref: 0.8
    proposal: 0.01
  A_IA:
    latex: A_\mathrm{IA}
    value: 0.5
  eta_IA:
    latex: \eta_\mathrm{IA}
    value: 0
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
  m1:
    value: 0.0
    latex: m_{1}
  m2:
    value: 0.0
    latex: m_{2}
  m3:
    value: 0.0
    latex: m_{3}
  m4:
    value: 0.0
    latex: m_{4}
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
        - sigma8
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
