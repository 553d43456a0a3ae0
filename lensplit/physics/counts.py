"""Galaxy counts at given density, and their quantiles: Gruen et al. (2018), section III.3."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtri

from lensplit.arrays import Array, Scalar, column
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
    b: Scalar
    alpha0: Scalar = 1.0
    alpha1: Scalar = 0.0

    def mean_and_alpha(self, delta: Array) -> tuple[Array, Array]:
        """Return the expected count and the excess variance, neither below zero."""
        mean = self.mean_count * np.maximum(1 + column(self.b) * delta, 0)
        return mean, np.maximum(column(self.alpha0) + column(self.alpha1) * delta, 0)


class Quantiles(NamedTuple):
    """The density field, split by the galaxy count."""

    x: Array  # nodes of the standard normal generator
    weights: Array  # the distribution of x in each quantile, shape (..., n_quantile, n_x)
    relative_counts: Array  # C^q of Eq. II.8
    p_count: Array  # P(N) from N = 0, at least as far as the top quantile's lower boundary


def conditional_counts(mean: Array, alpha: Array, n_count: int) -> Array:
    """Return P(N|x) for N < ``n_count``, shape (..., n_x, n_count), normalised in the continuum.

    A node with no variance has all of its probability at the nearest integer.
    """
    counts, variance = np.arange(float(n_count)), alpha * mean
    sharp = variance == 0
    # Equal values of alpha, as in the Poisson model, share one row of gamma functions.
    constant = alpha.min() > 0 and (alpha[..., 0] == alpha[..., -1]).all()
    scale = (alpha[..., :1] if constant else alpha + sharp)[..., None]
    objects, expected = counts / scale, (mean + sharp)[..., None] / scale
    ln_p = objects * np.log(expected)
    ln_p -= gammaln(objects + 1) + np.log(scale)
    ln_p -= expected
    # A law narrower than the spacing of the integers is normalised later, so only ratios matter.
    narrow = (variance < 1) & (mean < n_count - 1)
    few = ln_p[narrow]
    ln_p[narrow] = few - few.max(axis=1, keepdims=True)
    p = np.exp(np.maximum(ln_p, -200, out=ln_p), out=ln_p)
    p[sharp] = counts == np.floor(mean[sharp][:, None] + 0.5)
    return p


def _grid(field: LogNormal, model: CountModel, n_quantiles: int) -> tuple[Array, Array, Scalar]:
    """Return nodes that resolve the quantile boundaries, their weights, and a count past them.

    Each point has its own step. In a batch, the nodes that it does not need have no weight.
    """
    reach = -float(ndtri(0.5 / n_quantiles))
    probes = reach - (2 * reach + 0.5) * _PROBES
    mean, alpha = model.mean_and_alpha(field.contrast(probes))
    scatter = np.sqrt(alpha * mean + 0.1)
    rise = np.maximum(abs(mean[..., 1:] - mean[..., :-1]), 1e-12) / (probes[1] - probes[0])
    sharpest = (np.minimum(scatter[..., 1:], scatter[..., :-1]) / rise).min(axis=-1, keepdims=True)
    step = np.minimum(np.maximum(sharpest, _FINEST_STEP), _WIDEST_STEP)
    finest = float(step.min())
    nodes = step * np.arange(int(_X_LOW / finest), int(_X_HIGH / finest) + 1)
    x = np.minimum(np.maximum(nodes, _X_LOW), _X_HIGH)
    prior = np.exp(-0.5 * x * x) * (x == nodes)
    # Below 1/(2 n) of the sky lies past the last probe, and less than that past this count.
    top = (mean + (reach + 1) * scatter + reach**2 * alpha).max(axis=-1, keepdims=True)
    return x, prior / prior.sum(axis=-1, keepdims=True), top


def split_by_counts(
    field: LogNormal, model: CountModel, n_quantiles: int, n_count: int = 0
) -> Quantiles:
    """Split the sky into equal parts by count. ``n_count`` asks for more of P(N).

    Counts above the last boundary all belong to the top quantile, which is what the others
    leave, so the long tail of P(N) is never tabulated.
    """
    x, prior, top = _grid(field, model, n_quantiles)
    mean, alpha = model.mean_and_alpha(field.contrast(x))
    scatter = np.sqrt(alpha * mean)
    far_end = mean + 5.5 * scatter + 5 * alpha + 1
    few = (mean < _MANY * alpha) & (prior > 1e-7)
    needed = np.floor(np.maximum(top, (far_end * few).max(axis=-1, keepdims=True))) + 3
    needed = np.maximum(needed, n_count)
    tabulated = mean - 6 * scatter < needed
    n_count, n_x = int(needed.max()), tabulated.nonzero()[-1].max() + 1

    p = conditional_counts(mean[..., :n_x], alpha[..., :n_x], n_count)
    counts, whole = np.arange(float(n_count)), far_end[..., :n_x] <= needed
    own = 1.0 * (counts < needed)  # so that a point does not depend on the rest of its batch
    total = np.matvec(p, own)
    norm = np.where(whole, total, 1 + total * (scatter[..., :n_x] < 1))
    mean[..., :n_x] = np.where(whole, np.matvec(p, counts * own) / norm, mean[..., :n_x])

    share_of_sky = (prior * tabulated)[..., :n_x] / norm
    p_count = np.vecmat(share_of_sky, p)
    shares = n_quantiles * quantile_shares(p_count, n_quantiles)
    weights = np.zeros((*shares.shape[:-1], x.shape[-1]))
    weights[..., :n_x] = (shares @ p.mT) * share_of_sky[..., None, :]
    weights[..., -1, :] += n_quantiles * prior - weights.sum(axis=-2)
    relative = np.matvec(shares, counts * p_count) / column(np.vecdot(prior, mean))
    relative[..., -1] += n_quantiles - relative.sum(axis=-1)
    return Quantiles(x, weights, relative, p_count)


def count_distribution(field: LogNormal, model: CountModel, n_count: int) -> Array:
    """Return P(N) for N below ``n_count``, on a grid that resolves the tails of quintiles too."""
    return split_by_counts(field, model, 50, n_count).p_count[..., :n_count]
