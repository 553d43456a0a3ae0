"""Expansion, distances and growth in flat LCDM, on one fixed set of redshifts."""

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import hyp2f1

from lensplit.arrays import Array, Scalar

SPEED_OF_LIGHT = 299792.458  # [km/s]
Z_STAR = 1090.0  # last scattering; its drift over the priors moves the distance by under 0.1%
PHOTON_DENSITY = 2.4730e-5  # Omega_gamma h^2 at 2.7255 K
RELATIVISTIC_NEUTRINO_DENSITY = 3.044 * 7 / 8 * (4 / 11) ** (4 / 3) * PHOTON_DENSITY

# Every table in redshift holds the first few of these nodes, which run up to last scattering.
_STEPS = np.linspace(0, 1, 44)
LN_ONE_PLUS_Z = np.log1p(Z_STAR) * (0.3 * _STEPS + 0.7 * _STEPS**2.5)
Z_NODES = np.expm1(LN_ONE_PLUS_Z)
_INTEGRAL = make_interp_spline(LN_ONE_PLUS_Z, np.diag(1 + Z_NODES), k=5).antiderivative()(
    LN_ONE_PLUS_Z
)


def nodes_to_reach(z_max: float) -> int:
    """Return how many of ``Z_NODES`` a table needs for a spline to be good up to ``z_max``."""
    return int(np.clip(np.searchsorted(Z_NODES, z_max) + 1, 8, len(Z_NODES)))


def hubble_without_radiation(z: Array, omegam: Scalar, h: Scalar) -> Array:
    """Return H/c [1/Mpc] for matter and a cosmological constant alone."""
    return 100 * h / SPEED_OF_LIGHT * np.sqrt(omegam * (1 + z) ** 3 + 1 - omegam)


def hubble_with_radiation(z: Array, omegam: Scalar, h: Scalar, omnuh2: Scalar) -> Array:
    """Return H/c [1/Mpc] with photons and three neutrinos of equal mass, which ``omegam`` holds.

    The neutrino density bridges its two limits as in Komatsu et al. (2011), Eq. 26.
    """
    x = 1 + z
    neutrinos = ((RELATIVISTIC_NEUTRINO_DENSITY * x) ** 1.83 + omnuh2**1.83) ** (1 / 1.83)
    today = (RELATIVISTIC_NEUTRINO_DENSITY**1.83 + omnuh2**1.83) ** (1 / 1.83)
    clustering = omegam * h**2 - omnuh2
    vacuum = h**2 - clustering - today - PHOTON_DENSITY
    density = (clustering + neutrinos + PHOTON_DENSITY * x) * x**3 + vacuum
    return 100 / SPEED_OF_LIGHT * np.sqrt(density)


def comoving_distance(hubble: Array) -> Array:
    """Return the distance [Mpc] to each of ``Z_NODES``, given H/c [1/Mpc] at all of them."""
    return (1 / hubble) @ _INTEGRAL.T


def growth_factor(z: Array, omegam: Scalar) -> Array:
    """Return the growing mode without radiation, which tends to 1/(1 + z) at early times."""
    return hyp2f1(1 / 3, 1, 11 / 6, (1 - 1 / omegam) / (1 + z) ** 3) / (1 + z)


def matter_fraction(z: Array, omegam: Scalar) -> Array:
    """Return Omega_m(z) for matter and a cosmological constant."""
    matter = omegam * (1 + z) ** 3
    return matter / (matter + 1 - omegam)
