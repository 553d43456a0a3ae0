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
    statistics:
    - split_counts
    count_floor: 0.002
    blinding: null
    n_parameters: null
    prefix: null
    stop_at_error: true
    speed: 20000
    type: []
    version: 0.2.0+010edcfde4810bdb
    simulated: true
    description: 'Simulated: the model with no noise. Covariance: 960 log-normal mocks.'
    input_params:
    - m1
    output_params: []
params:
  omegam:
    value: 0.286
  sigma8:
    derived: true
    latex: \sigma_8
    value: 0.82
  b:
    prior:
      min: 1.45
      max: 1.65
    ref:
      dist: norm
      loc: 1.55
      scale: 0.08
    proposal: 0.02
    latex: b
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
  cobaya_tools.Nautilus:
    n_live: 100
    n_eff: 100
    f_live: 0.3
    n_networks: 0
    discard_exploration: false
    processes: 1
    checkpoint_every: 30
    seed: 1
    sampler_type: nested
    version: 0.2.0
    supports_periodic_params: false
output: chain
version: 3.6.2
