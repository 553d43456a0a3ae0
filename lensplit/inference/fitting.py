"""The peak of a posterior that is a sum of squares, and the curvature there."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares
from scipy.special import erf

from lensplit.arrays import Array
from lensplit.errors import InputError

# From points, shape (n_point, n), to residuals of unit variance. A rejected point has NaN.
type Residuals = Callable[[Array], Array]

_REJECTED = 1e3
_STEP = 1e-2  # of a parameter's scale: small beside the curvature, large beside CAMB's noise


def peak(residuals: Residuals, start: Array, scales: Array, bounds: Array) -> Array:
    """Descend from ``start``, given each parameter's rough error and its bounds, shape (n, 2)."""
    if np.isnan(residuals(start[None])).any():
        raise InputError("The model rejects the point that the fit starts from.")
    low, high = (bounds.T - start) / scales

    def scaled(x: Array) -> Array:
        return np.nan_to_num(residuals(start + scales * np.atleast_2d(x)), nan=_REJECTED)

    def jacobian(x: Array) -> Array:
        steps = np.where(x + _STEP < high, _STEP, -_STEP)
        table = scaled(np.vstack([x, x + np.diag(steps)]))
        return (table[1:] - table[0]).T / steps

    fit = least_squares(
        lambda x: scaled(x)[0], 0 * start, jacobian, (low, high), ftol=1e-6, max_nfev=100
    )
    return start + scales * fit.x


def invert(fisher: Array) -> Array:
    """Return the covariance, by way of correlations, since the scales span ten powers of ten."""
    scale = np.outer(*[np.diag(fisher) ** -0.5] * 2)
    inverse = np.linalg.inv(fisher * scale)
    return (inverse + inverse.T) / 2 * scale


def bounded_covariance(fisher: Array, half_ranges: Array) -> Array:
    """Return the covariance under flat priors of these half-widths, which are inf for none.

    Each adds the precision that cutting its parameter's Gaussian would (expectation propagation):
    none if the data is much the narrower, and that of its own variance if the data says nothing.
    """
    flat = np.flatnonzero(np.isfinite(half_ranges))
    added = 3 / half_ranges**2
    for _ in range(30):
        without = 1 / np.diag(invert(fisher + np.diag(added)))[flat] - added[flat]
        reach = np.maximum(half_ranges[flat] * np.sqrt(without.clip(0)), 0.01)  # in sigmas
        lost = reach * np.sqrt(2 / np.pi) * np.exp(-(reach**2) / 2) / erf(reach / np.sqrt(2))
        added[flat] += ((reach / half_ranges[flat]) ** 2 * lost / (1 - lost) - added[flat]) / 2
    return invert(fisher + np.diag(added))
