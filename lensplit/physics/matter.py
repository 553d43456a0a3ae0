"""One cosmology as the projections need it: distances and power spectra on fixed nodes."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from lensplit.arrays import Array, Scalar, column, plane
from lensplit.physics import background
from lensplit.physics.background import LN_ONE_PLUS_Z, SPEED_OF_LIGHT, Z_NODES
from lensplit.physics.eisenstein_hu import sound_horizon, transfer_function
from lensplit.physics.halofit import halofit
from lensplit.physics.interpolation import spline_matrix
from lensplit.physics.wavenumbers import LN_X, X, sample_table, top_hat_variance

K_PIVOT = 0.05  # [1/Mpc], where As is quoted
K_GROWTH = 0.03  # [1/Mpc], where the growth factor is read if it depends on scale
_COLUMNS = np.arange(len(LN_X))


class Matter(NamedTuple):
    """Distances at all of ``Z_NODES``, and spectra at the first few, of one point or a batch.

    The spectra are ln[k^3 P/(2 pi^2)] of all matter, of shape (..., n_z, n_k), at k = x/``length``
    for ln x in ``LN_X``. Whatever follows from them keeps their precision; single precision is
    faster, and adds noise of 1e-6.
    """

    omegam: Scalar
    hubble: Array  # H/c [1/Mpc]
    chi: Array  # [Mpc]
    length: Scalar  # [Mpc]
    ln_linear: Array
    ln_nonlinear: Array
    As: Scalar = math.nan
    sigma8: Scalar = math.nan

    @property
    def growth(self) -> Array:
        """The linear growth factor at the redshifts of the spectra; it is 1 today."""
        ln_x = np.log(K_GROWTH * column(self.length))
        # Linear interpolation in ln k, written as weights so that it serves a batch.
        weights = np.maximum(1 - abs(np.interp(ln_x, LN_X, _COLUMNS) - _COLUMNS), 0)
        ln_power = np.matvec(self.ln_linear, weights.astype(self.ln_linear.dtype))
        return np.exp((ln_power - ln_power[..., :1]) / 2)

    def power(self, k: Array, z: Array, *, nonlinear: bool = True) -> Array:
        """Return P [Mpc^3] at ``k`` [1/Mpc], shape (..., len(z), len(k))."""
        table = self.ln_nonlinear if nonlinear else self.ln_linear
        table = spline_matrix(LN_ONE_PLUS_Z[: table.shape[-2]], np.log1p(z)) @ table
        return np.exp(sample_table(table, np.log(k * plane(self.length)))) * (2 * np.pi**2 / k**3)


class LinearTheory(NamedTuple):
    """What does not depend on the primordial spectrum.

    ``ln_transfer2`` is ln (delta/R)^2 for unit curvature R, laid out like a spectrum of ``Matter``.
    """

    omegam: Scalar
    h: Scalar
    f_nu: Scalar
    hubble: Array
    length: Scalar
    ln_transfer2: Array


def eisenstein_hu_theory(
    omegam: Scalar, omegab: Scalar, h: Scalar, n_z: int, dtype: Any = float
) -> LinearTheory:
    """Return the linear theory of Gruen et al. (2018): no neutrinos, and no radiation today."""
    length = sound_horizon(omegam * h**2, omegab * h**2)
    k = X / column(length)
    today = k**2 * column(0.4 * (SPEED_OF_LIGHT / (100 * h)) ** 2 / omegam)
    today *= transfer_function(k, column(omegam * h**2), column(omegab * h**2))
    growth = background.growth_factor(Z_NODES[:n_z], column(omegam))
    ln_transfer2 = np.add(np.log(today**2)[..., None, :], np.log(growth**2)[..., None], dtype=dtype)
    hubble = background.hubble_without_radiation(Z_NODES, column(omegam), column(h))
    return LinearTheory(omegam, h, 0 * h, hubble, length, ln_transfer2)


def evolve(linear: LinearTheory, ns: Scalar, *, As: Scalar = None, sigma8: Scalar = None) -> Matter:
    """Apply the primordial spectrum, normalised by one of the two amplitudes, and halofit."""
    tilt = column(ns - 1) * (LN_X - np.log(K_PIVOT * column(linear.length)))
    radius = 8 / (linear.h * linear.length)
    unit_variance = top_hat_variance(linear.ln_transfer2[..., 0, :] + tilt, radius)
    if As is None:
        As = sigma8**2 / unit_variance
    else:
        sigma8 = (As * unit_variance) ** 0.5
    primordial = (tilt + np.log(column(As))).astype(linear.ln_transfer2.dtype)
    ln_linear = linear.ln_transfer2 + primordial[..., None, :]
    omega_m_z = background.matter_fraction(Z_NODES[: ln_linear.shape[-2]], column(linear.omegam))
    ln_nonlinear = halofit(ln_linear, omega_m_z, linear.f_nu, linear.length * linear.h)
    chi = background.comoving_distance(linear.hubble)
    return Matter(
        linear.omegam, linear.hubble, chi, linear.length, ln_linear, ln_nonlinear, As, sigma8
    )


def resample_spectrum(k: Array, power: Array, length: float) -> Array:
    """Lay another code's P [Mpc^3], shape (n_z, len(k)), out as a spectrum of ``Matter``.

    Past either end of ``k`` [1/Mpc] it continues as a power law.
    """
    ln_k = np.log(k)
    table = np.log(power * k**3 / (2 * np.pi**2))
    wanted = LN_X - math.log(length)
    inside = wanted.clip(ln_k[0], ln_k[-1])
    spline = CubicSpline(ln_k, table, axis=1)
    return spline(inside) + spline(inside, 1) * (wanted - inside)
