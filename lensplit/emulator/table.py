"""CAMB's output, laid out on the nodes of our power spectrum tables."""

import numpy as np
from scipy.interpolate import CubicSpline

from lensplit.arrays import Array
from lensplit.emulator.boltzmann import REDSHIFTS, Densities, Transfer
from lensplit.physics.background import LN_ONE_PLUS_Z
from lensplit.physics.eisenstein_hu import sound_horizon
from lensplit.physics.interpolation import spline_matrix
from lensplit.physics.wavenumbers import LN_X


def table_length(point: Densities) -> float:
    """Return the unit of length [Mpc] of this cosmology's tables."""
    h2 = (point.H0 / 100) ** 2
    return sound_horizon(point.omegam * h2, point.omegab * h2)


def tabulate(point: Densities, transfer: Transfer) -> Array:
    """Return ln (delta/R)^2 at every one of ``Z_NODES``, shape (n_z, n_k).

    Past CAMB's last wavenumber, delta grows as ln k, as it does for every mode that entered the
    horizon in the radiation era.
    """
    length = table_length(point)
    x = transfer.k * length
    # Flat at both ends, and still smooth where baryon-rich models change sign.
    flattened = transfer.matter * (1 + (x / 4) ** 2) * (1 + REDSHIFTS[:, None])
    in_z = spline_matrix(np.log1p(REDSHIFTS), LN_ONE_PLUS_Z) @ flattened
    inside = LN_X.clip(np.log(x[0]), np.log(x[-1]))
    slope = (in_z[:, -1:] - in_z[:, -2:-1]) / np.log(x[-1] / x[-2])
    values = CubicSpline(np.log(x), in_z, axis=1)(inside) + slope * np.maximum(LN_X - inside, 0)
    x2 = np.exp(2 * LN_X)
    contrast = values * (x2 / length**2 / (1 + x2 / 16)) * np.exp(-LN_ONE_PLUS_Z[:, None])
    return np.log(contrast**2)
