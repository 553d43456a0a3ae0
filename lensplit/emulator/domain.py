"""Where the emulator holds."""

import numpy as np

from lensplit.arrays import Scalar
from lensplit.emulator.boltzmann import Densities

# DES & SPT (2019, arXiv:1810.02322), Table 1, in the order of Densities.
PRIOR = ((0.1, 0.9), (0.03, 0.07), (55.0, 91.0), (5e-4, 1e-2))
# With less cold matter the wiggles are so deep that ln P(k) is no longer smooth.
MIN_COLD_FRACTION = 0.5


def cold_fraction(point: Densities) -> float:
    """Return the share of the matter that is cold and dark."""
    return point.omch2 / (point.omegam * (point.H0 / 100) ** 2)


def is_validated(point: Densities) -> Scalar:
    """Tell whether the emulator may stand in for CAMB at ``point``."""
    inside = cold_fraction(point) >= MIN_COLD_FRACTION
    for value, (low, high) in zip(point, PRIOR, strict=True):
        inside = inside & (low <= value) & (value <= high)
    return inside


def nearest_validated(point: Densities) -> Densities:
    """Return ``point`` if it is validated, and otherwise one nearby that is."""
    point = Densities(*(np.clip(x, *edges) for x, edges in zip(point, PRIOR, strict=True)))
    not_cold = point.omegab + point.omnuh2 / (point.H0 / 100) ** 2
    least = not_cold / (1 - MIN_COLD_FRACTION) + 1e-12
    return point._replace(omegam=np.maximum(point.omegam, least))
