"""Splitting a distribution of counts into equal parts, as both the model and the estimator do."""

import numpy as np

from lensplit.arrays import Array


def quantile_shares(p_count: Array, n_quantiles: int) -> Array:
    """Return each count's share in each quantile, shape (..., n_quantiles, n_count).

    ``p_count`` is P(N) from N = 0. A count on a boundary is divided so that every quantile holds
    the same probability; each column sums to one.
    """
    p_count = p_count[..., None, :]
    under = np.arange(n_quantiles + 1)[:, None] / n_quantiles - (p_count.cumsum(-1) - p_count)
    under = np.minimum(np.maximum(under / np.maximum(p_count, 1e-300), 0), 1)
    under[..., 0, :], under[..., -1, :] = 0, 1
    return under[..., 1:, :] - under[..., :-1, :]
