# Cobaya's own camb, with the same neutrinos and halofit as cobaya_theories.Halofit.
path: global
stop_at_error: True
extra_args:
  halofit_version: takahashi
  num_massive_neutrinos: 3
  neutrino_hierarchy: degenerate
  mnu:
  dark_energy_model: ppf  # lets w cross -1
