"""Where the emulator holds, and the coordinates in which it is a polynomial."""

import numpy as np

from lensplit.arrays import Array
from lensplit.emulator.boltzmann import Densities

# DES & SPT (2019, arXiv:1810.02322), Table 1, in the order of Densities.
PRIOR = np.array([[0.1, 0.9], [0.03, 0.07], [55.0, 91.0], [5e-4, 1e-2]])
MIN_COLD_FRACTION = 0.3


def cold_fraction(point: Densities) -> float:
    """Return the share of the matter that is cold and dark."""
    return point.omch2 / (point.omegam * (point.H0 / 100) ** 2)


def _warp(values: Array) -> Array:
    return np.concatenate([np.log(values[:3]), np.sqrt(values[3:])])


_LOW, _HIGH = _warp(PRIOR[:, 0]), _warp(PRIOR[:, 1])


def to_unit_cube(point: Densities) -> Array:
    """Map the prior to [-1, 1]^4."""
    return (2 * _warp(np.array(point)) - _LOW - _HIGH) / (_HIGH - _LOW)


def from_unit_cube(cube: Array) -> Densities:
    """Invert ``to_unit_cube``."""
    warped = (cube * (_HIGH - _LOW) + _LOW + _HIGH) / 2
    return Densities(*np.exp(warped[:3]).tolist(), float(warped[3] ** 2))
