"""An emulator of the linear matter spectrum of CAMB, and its training."""
