# What the density-split paper fixes, with the lightest neutrinos, for Cobaya's camb.
omegab: {value: 0.047}
H0: {value: 70}
ns: {value: 0.96}
omnuh2: {value: 0.000645}
