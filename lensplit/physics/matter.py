"""One cosmology as the projections need it: distances and power spectra on fixed nodes."""

import math
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from lensplit.arrays import Array
from lensplit.physics import background
from lensplit.physics.background import SPEED_OF_LIGHT, Z_NODES
from lensplit.physics.eisenstein_hu import sound_horizon, transfer_function
from lensplit.physics.halofit import halofit
from lensplit.physics.wavenumbers import LN_X, top_hat_variance

K_PIVOT = 0.05  # [1/Mpc], where As is quoted
K_GROWTH = 0.03  # [1/Mpc], where the growth factor is read if it depends on scale


class Matter(NamedTuple):
    """Distances at all of ``Z_NODES``, and spectra at the first few.

    The spectra are ln[k^3 P/(2 pi^2)] of all matter, of shape (n_z, n_k), at k = x/``length``
    for ln x in ``LN_X``. They are in single precision, which halves the cost of a step and adds
    noise of 1e-6.
    """

    omegam: float
    hubble: Array  # H/c [1/Mpc]
    chi: Array  # [Mpc]
    length: float  # [Mpc]
    ln_linear: Array
    ln_nonlinear: Array

    @property
    def growth(self) -> Array:
        """The linear growth factor at the redshifts of the spectra; it is 1 today."""
        ln_x = math.log(K_GROWTH * self.length)
        column = int(LN_X.searchsorted(ln_x))
        left, right = self.ln_linear[:, column - 1], self.ln_linear[:, column]
        fraction = (ln_x - LN_X[column - 1]) / (LN_X[column] - LN_X[column - 1])
        ln_power = left + fraction * (right - left)
        return np.exp((ln_power - ln_power[0]) / 2)


class LinearTheory(NamedTuple):
    """What does not depend on the primordial spectrum.

    ``ln_transfer2`` is ln (delta/R)^2 for unit curvature R, laid out like a spectrum of ``Matter``.
    """

    omegam: float
    h: float
    f_nu: float
    hubble: Array
    length: float
    ln_transfer2: Array


def eisenstein_hu_theory(omegam: float, omegab: float, h: float, n_z: int) -> LinearTheory:
    """Return the linear theory of Gruen et al. (2018): no neutrinos, and no radiation today."""
    length = sound_horizon(omegam * h**2, omegab * h**2)
    k = np.exp(LN_X) / length
    today = 0.4 * (k * SPEED_OF_LIGHT / (100 * h)) ** 2 / omegam
    today *= transfer_function(k, omegam * h**2, omegab * h**2)
    growth = background.growth_factor(Z_NODES[:n_z], omegam)
    ln_transfer2 = np.log(today**2) + np.log(growth**2)[:, None]
    hubble = background.hubble_without_radiation(Z_NODES, omegam, h)
    return LinearTheory(omegam, h, 0.0, hubble, length, ln_transfer2)


def _tilt(linear: LinearTheory, ns: float) -> Array:
    return (ns - 1) * (LN_X - math.log(K_PIVOT * linear.length))


def amplitudes(
    linear: LinearTheory, ns: float, *, As: float | None = None, sigma8: float | None = None
) -> tuple[float, float]:
    """Return As and sigma8, given either."""
    radius = 8 / (linear.h * linear.length)
    unit_variance = top_hat_variance(linear.ln_transfer2[0] + _tilt(linear, ns), radius)
    if As is not None:
        return As, math.sqrt(As * unit_variance)
    if sigma8 is None:
        raise TypeError("give As or sigma8")
    return sigma8**2 / unit_variance, sigma8


def evolve(
    linear: LinearTheory, ns: float, *, As: float | None = None, sigma8: float | None = None
) -> tuple[Matter, float, float]:
    """Apply the primordial spectrum, normalised by one of the two amplitudes, and halofit.

    Returns the matter field, As and sigma8.
    """
    As, sigma8 = amplitudes(linear, ns, As=As, sigma8=sigma8)
    ln_linear = np.add(linear.ln_transfer2, _tilt(linear, ns) + math.log(As), dtype=np.float32)
    omega_m_z = background.matter_fraction(Z_NODES[: len(ln_linear)], linear.omegam)
    matter = Matter(
        omegam=linear.omegam,
        hubble=linear.hubble,
        chi=background.comoving_distance(linear.hubble),
        length=linear.length,
        ln_linear=ln_linear,
        ln_nonlinear=halofit(ln_linear, omega_m_z, linear.f_nu, linear.length * linear.h),
    )
    return matter, As, sigma8


def resample_spectrum(k: Array, power: Array, length: float) -> Array:
    """Lay another code's P [Mpc^3], shape (n_z, len(k)), out as a spectrum of ``Matter``.

    Past either end of ``k`` [1/Mpc] it continues as a power law.
    """
    ln_k = np.log(k)
    table = np.log(power * k**3 / (2 * np.pi**2))
    wanted = LN_X - math.log(length)
    inside = wanted.clip(ln_k[0], ln_k[-1])
    spline = CubicSpline(ln_k, table, axis=1)
    return (spline(inside) + spline(inside, 1) * (wanted - inside)).astype(np.float32)
