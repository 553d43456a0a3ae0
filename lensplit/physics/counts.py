"""Galaxy counts at given density, and their quantiles: Gruen et al. (2018), section III.3."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtri

from lensplit.arrays import Array
from lensplit.physics.lognormal import LogNormal
from lensplit.physics.quantiles import quantile_shares

MAX_MEAN_COUNT = 20_000
_X_LOW, _X_HIGH = -5.5, 6.0
_FINEST_STEP, _WIDEST_STEP = 0.02, 0.25
_PROBES = np.linspace(1, 0, 9)
_MANY = 10.0  # independent objects, above which a conditional law has its continuum norm and mean


class CountModel(NamedTuple):
    """P(N|delta) is proportional to Poisson(N/alpha; mean/alpha), with alpha linear in delta."""

    mean_count: float
    b: float
    alpha0: float = 1.0
    alpha1: float = 0.0

    def mean_and_alpha(self, delta: Array) -> tuple[Array, Array]:
        """Return the expected count and the excess variance, neither below zero."""
        mean = self.mean_count * np.maximum(1 + self.b * delta, 0)
        return mean, np.maximum(self.alpha0 + self.alpha1 * delta, 0)


class Quantiles(NamedTuple):
    """The density field, split by the galaxy count."""

    x: Array  # nodes of the standard normal generator
    weights: Array  # the distribution of x in each quantile, shape (n_quantile, n_x)
    relative_counts: Array  # C^q of Eq. II.8
    p_count: Array  # P(N) from N = 0, at least as far as the top quantile's lower boundary


def conditional_counts(mean: Array, alpha: Array, n_count: int) -> Array:
    """Return P(N|x) for N below ``n_count``, shape (n_x, n_count), normalised in the continuum.

    A node with no variance has all of its probability at the nearest integer.
    """
    counts = np.arange(n_count)
    sharp = alpha * mean == 0
    # Equal values of alpha, as in the Poisson model, share one row of gamma functions.
    scale = alpha[:1, None] if alpha[0] == alpha[-1] > 0 else np.where(sharp, 1, alpha)[:, None]
    objects, expected = counts / scale, np.where(sharp, 1, mean)[:, None] / scale
    ln_p = objects * np.log(expected) - (gammaln(objects + 1) + np.log(scale)) - expected
    # A law narrower than the spacing of the integers is normalised later, so only ratios matter.
    narrow = np.flatnonzero((alpha * mean < 1) & (mean < n_count - 1))
    ln_p[narrow] -= ln_p[narrow].max(axis=1, keepdims=True)
    p = np.exp(np.maximum(ln_p, -200))
    p[sharp] = counts == np.floor(mean[sharp, None] + 0.5)
    return p


def _grid(field: LogNormal, model: CountModel, n_quantiles: int) -> tuple[Array, float]:
    """Return nodes that resolve the quantile boundaries, and a count above the last of them."""
    reach = -float(ndtri(0.5 / n_quantiles))
    probes = reach - (2 * reach + 0.5) * _PROBES
    mean, alpha = model.mean_and_alpha(field.contrast(probes))
    scatter = np.sqrt(alpha * mean + 0.1)
    rise = np.maximum(abs(mean[1:] - mean[:-1]), 1e-12) / (probes[1] - probes[0])
    sharpest = float((np.minimum(scatter[1:], scatter[:-1]) / rise).min())
    step = min(max(sharpest, _FINEST_STEP), _WIDEST_STEP)
    # Below 1/(2 n) of the sky lies past the last probe, and less than that past this count.
    top = (mean + (reach + 1) * scatter + reach**2 * alpha).max()
    return step * np.arange(int(_X_LOW / step), int(_X_HIGH / step) + 1), top


def split_by_counts(
    field: LogNormal, model: CountModel, n_quantiles: int, n_count: int = 0
) -> Quantiles:
    """Split the sky into equal parts by count. ``n_count`` asks for more of P(N).

    Counts above the last boundary all belong to the top quantile, which is what the others
    leave, so the long tail of P(N) is never tabulated.
    """
    x, top = _grid(field, model, n_quantiles)
    prior = np.exp(-x * x / 2)
    prior /= prior.sum()
    mean, alpha = model.mean_and_alpha(field.contrast(x))
    scatter = np.sqrt(alpha * mean)
    far_end = mean + 5.5 * scatter + 5 * alpha + 1
    few = (mean < _MANY * alpha) & (prior > 1e-7)
    n_count = max(n_count, int(max(top, far_end[few].max(initial=0))) + 3)
    tabulated = np.flatnonzero(mean - 6 * scatter < n_count)

    p = conditional_counts(mean[tabulated], alpha[tabulated], n_count)
    counts = np.arange(n_count)
    whole = far_end[tabulated] <= n_count
    p /= np.where(whole, p.sum(axis=1), 1 + p.sum(axis=1) * (scatter[tabulated] < 1))[:, None]
    mean[tabulated[whole]] = (p @ counts)[whole]

    p_count = prior[tabulated] @ p
    shares = n_quantiles * quantile_shares(p_count, n_quantiles)
    weights = np.zeros((n_quantiles, len(x)))
    weights[:, tabulated] = (shares @ p.T) * prior[tabulated]
    weights[-1] = n_quantiles * prior - weights[:-1].sum(axis=0)
    relative = shares @ (counts * p_count) / (prior @ mean)
    relative[-1] = n_quantiles - relative[:-1].sum()
    return Quantiles(x, weights, relative, p_count)


def count_distribution(field: LogNormal, model: CountModel, n_count: int) -> Array:
    """Return P(N) for N below ``n_count``, on a grid that resolves the tails of quintiles too."""
    return split_by_counts(field, model, 50, n_count).p_count[:n_count]
