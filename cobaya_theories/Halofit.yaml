# Flat LCDM with Takahashi's halofit. Give omegam and one of As or sigma8; the other is derived.

# camb_emulator: CAMB with three massive neutrinos, emulated where validated and run elsewhere.
# eisenstein_hu: the fitting formula with baryons, as in the density-split paper. No neutrinos.
linear: camb_emulator

stop_at_error: True
speed: 2000

params:
  omegab: {value: 0.047, latex: '\Omega_\mathrm{b}'}
  H0: {value: 70.0, latex: 'H_0'}
  ns: {value: 0.96, latex: 'n_\mathrm{s}'}
  omnuh2: {value: 0.000645, latex: '\Omega_\nu h^2'}  # 0.06 eV; 0 with eisenstein_hu
  As: {derived: True, latex: 'A_\mathrm{s}'}
  sigma8: {derived: True, latex: '\sigma_8'}
  S8: {derived: True, latex: 'S_8'}
