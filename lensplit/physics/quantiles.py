"""Splitting a distribution of counts into equal parts, as both the model and the estimator do."""

import numpy as np

from lensplit.arrays import Array


def quantile_shares(p_count: Array, n_quantiles: int) -> Array:
    """Return the share of each count that goes to each quantile, shape (n_quantiles, n_count).

    ``p_count`` is P(N) from N = 0. A count on a boundary is divided so that every quantile holds
    the same probability; each column sums to one.
    """
    below = np.cumsum(p_count) - p_count
    boundaries = np.arange(1, n_quantiles)[:, None] / n_quantiles
    under = np.clip((boundaries - below) / np.maximum(p_count, 1e-300), 0, 1)
    return np.diff(under, axis=0, prepend=0.0, append=1.0)
