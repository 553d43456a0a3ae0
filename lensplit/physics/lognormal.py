"""The log-normal closure of Gruen et al. (2018, arXiv:1710.05045), sections III.1 and III.2."""

from typing import NamedTuple

import numpy as np

from lensplit.arrays import Array, Scalar, column, plane

# The response of a quantile is a smooth, bounded function of g, the rate in exp(g x). It is
# tabulated at Chebyshev nodes in g/(g + 2), and has saturated by the last.
_MAX_RATE = 6.0
_T = np.polynomial.chebyshev.chebpts1(12)
_RATES = 2 / (1 / ((_T + 1) / 2 * _MAX_RATE / (_MAX_RATE + 2)) - 1)
_TO_POWERS = (np.linalg.inv(np.vander(_T, increasing=True)) / _RATES).T


class LogNormal(NamedTuple):
    """The contrast delta = shift [exp(width x - width^2/2) - 1] of a standard normal x."""

    variance: Scalar
    shift: Scalar
    width: Scalar

    @classmethod
    def from_moments(cls, variance: Scalar, third_moment: Scalar) -> LogNormal:
        """Match both moments. Without positive skewness, the field is Gaussian to 1e-9."""
        skewness = np.maximum(third_moment / variance**1.5, 1e-9)
        scatter = 2 * np.sinh(np.arcsinh(skewness / 2) / 3)
        return cls(variance, variance**0.5 / scatter, np.log1p(scatter**2) ** 0.5)

    def contrast(self, x: Array) -> Array:
        """Return delta at ``x``."""
        return column(self.shift) * np.expm1(column(self.width) * x - column(self.width**2 / 2))

    def generator_correlation(self, r: Scalar) -> Scalar:
        """Return the correlation of the x of two such fields whose contrasts correlate by ``r``."""
        return np.log1p(r * self.variance / self.shift**2) / self.width**2

    def coupling(self, covariance: Array, third: Array) -> Array:
        """Return <delta kappa>/(shift kappa0) from <delta kappa> and <delta^2 kappa>.

        Unlike the shift kappa0 of the convergence, this stays finite as that turns Gaussian.
        """
        ratio = third / (covariance + 1e-200)  # both vanish where no tracers lie
        spread = self.variance / self.shift
        return (ratio - 2 * spread) / (self.shift + spread)


def quantile_response(x: Array, weights: Array) -> Array:
    """Return a polynomial for <exp(g x - g^2/2) - 1>/g in each quantile: 12 coefficients.

    ``weights``, shape (..., n_quantile, n_x), is the distribution of x in each of the quantiles.
    """
    response = weights @ np.expm1(_RATES * x[..., None] - _RATES**2 / 2)
    # The top quantile holds the tail that the grid lacks; all together average to zero.
    response[..., -1, :] -= response.sum(axis=-2)
    return response @ _TO_POWERS


def quantile_means(
    field: LogNormal, response: Array, rho: Scalar, covariance: Array, third: Array
) -> Array:
    """Return the mean in each quantile of quantities that are jointly log-normal with ``field``.

    ``covariance`` and ``third`` are their <delta kappa> and <delta^2 kappa>, of shape (..., 1, n),
    or (..., n_quantile, n) if they differ by quantile. ``rho`` correlates the x of galaxies and
    matter. The result has shape (..., n_quantile, n).
    """
    if covariance.ndim > 2:
        field, rho = LogNormal(*map(plane, field)), plane(rho)
    coupling = np.maximum(field.coupling(covariance, third), 1e-30)
    logarithm = np.log1p(coupling)
    rate = np.minimum(rho / field.width * logarithm, _MAX_RATE)
    t = rate / (rate + 2) * (2 + 4 / _MAX_RATE) - 1
    powers = np.empty((len(_T), *t.shape))
    powers[0], powers[1], powers[2] = 1, t, t * t
    np.multiply(powers[1:3], powers[2], out=powers[3:5])
    np.multiply(powers[1:5], powers[4], out=powers[5:9])
    np.multiply(powers[1:4], powers[8], out=powers[9:])
    by_group = response.reshape(*t.shape[:-1], -1, len(_T))
    series = by_group @ powers.transpose(*range(1, t.ndim), 0, t.ndim)
    series = series.reshape(*response.shape[:-1], -1)
    return series * (covariance * logarithm / coupling * (rho / (field.shift * field.width)))
