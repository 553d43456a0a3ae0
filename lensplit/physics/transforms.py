"""Weights that turn an angular spectrum into a correlation function, as sum_l weight_l C_l.

DES & SPT (2019, arXiv:1810.02322), Eqs. 5-9. An angle is a point value where its two edges are
equal, and otherwise the average over the annulus between them, by area.
"""

from typing import Literal

import numpy as np
from scipy.special import erfc, j0, j1, legendre_p_all

from lensplit.arrays import Array

type Transform = Literal["legendre", "j0", "j2", "j4"]

OSCILLATIONS = 300.0  # l theta at which a sum has been tapered to zero
_LAST_INTEGER = 2000  # past this multipole, a sum is an integral to better than 1e-5
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)


def _bessel(transform: Transform, x: Array) -> Array:
    if transform == "j2":
        return 2 * j1(x) / x - j0(x)
    if transform == "j4":
        return (48 / x**3 - 8 / x) * j1(x) - (24 / x**2 - 1) * j0(x)
    return j0(x)


def _bessel_integral(transform: Transform, x: Array) -> Array:
    """Return the integral of x J(x) from 0."""
    x = np.maximum(x, 1e-30)
    if transform == "j2":
        return 2 - 2 * j0(x) - x * j1(x)
    if transform == "j4":
        return 4 + (x - 24 / x) * j1(x) + 8 * j0(x)
    return x * j1(x)


def annulus_integral(
    transform: Transform, k: Array, low: Array | float, high: Array | float
) -> Array:
    """Return the integral of J(k theta) over the area of a flat annulus."""
    difference = _bessel_integral(transform, k * high) - _bessel_integral(transform, k * low)
    return 2 * np.pi * difference / k**2


def _flat(transform: Transform, ell: Array, low: float, high: float) -> Array:
    if low == high:
        return ell / (2 * np.pi) * _bessel(transform, ell * low)
    return ell * annulus_integral(transform, ell, low, high) / (2 * np.pi**2 * (high**2 - low**2))


def weights_at_integers(transform: Transform, ell_max: int, low: float, high: float) -> Array:
    """Return the exact weight of each multipole from 1 to ``ell_max``."""
    ell = np.arange(1.0, ell_max + 1)
    if transform != "legendre":
        return _flat(transform, ell, low, high)
    cosines = np.cos([low, high])
    legendre = legendre_p_all(ell_max + 1, cosines)[0]
    if low == high:
        return (2 * ell + 1) / (4 * np.pi) * legendre[1:-1, 0]
    return np.diff(legendre[2:] - legendre[:-2])[:, 0] / (4 * np.pi * np.diff(cosines))


def quadrature(transform: Transform, low: float, high: float) -> tuple[Array, Array]:
    """Return multipoles and weights for the sum to infinity over a smooth spectrum.

    Far out, the terms only oscillate, and a smooth taper sums them to zero.
    """
    ell_max = highest_multipole(low, high)
    ell = np.arange(1.0, min(_LAST_INTEGER, ell_max) + 1)
    weights = weights_at_integers(transform, len(ell), low, high)
    if ell_max > _LAST_INTEGER:
        edges = [_LAST_INTEGER + 0.5]
        while edges[-1] < ell_max:
            edges.append(edges[-1] + min(4 / high, 0.2 * edges[-1]))
        half = np.diff(edges)[:, None] / 2
        far = (np.array(edges)[:-1, None] + half * (1 + _NODES)).ravel()
        if transform == "legendre":  # Hilb's limit of P_l
            far_weights = _flat("j0", far + 0.5, low, high) / np.sqrt(np.sinc(high / np.pi))
        else:
            far_weights = _flat(transform, far, low, high)
        ell = np.append(ell, far)
        weights = np.append(weights, far_weights * (half * _WEIGHTS).ravel())
    kept = ell <= ell_max
    return ell[kept], (weights * erfc((ell / ell_max - 0.7) * 13) / 2)[kept]


def highest_multipole(low: float, high: float) -> int:
    """Return the last multipole that ``quadrature`` uses."""
    return int(OSCILLATIONS / max(low, high / 10))
