# Flat LCDM with Takahashi's halofit. Give omegam and one of As or sigma8; the other is derived.

# camb_emulator: CAMB with three massive neutrinos, emulated where validated and run elsewhere.
# eisenstein_hu: the fitting formula with baryons, as in the density-split paper. No neutrinos.
linear: camb_emulator

stop_at_error: True
speed: 2000
