"""Whether importance samples can be trusted."""

import numpy as np
from scipy.special import softmax

from lensplit.arrays import Array

_FAR = 25.0  # five sigmas; without a limit, a heavy tail's variance would never settle


def pareto_k(weights: Array) -> float:
    """Return the shape of the weights' upper tail; past 0.7, means of them are unreliable.

    Vehtari et al. (2024, arXiv:1507.02646), with the estimator of Zhang & Stephens (2009).
    """
    size = int(min(len(weights) / 5, 3 * len(weights) ** 0.5))
    threshold, *tail = np.sort(weights)[-size - 1 :]
    excess = np.array(tail) - threshold
    if not (quartile := excess[int(size / 4 + 0.5) - 1]) > 1e-12 * tail[-1]:
        return np.inf if excess[-1] > 1e-6 * tail[-1] else -np.inf
    count = 30 + int(size**0.5)
    rates = 1 / excess[-1] + (1 - np.sqrt(count / (np.arange(count) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    rate = softmax(size * (np.log(-rates / shapes) - shapes - 1)) @ rates
    return float(np.log1p(-rate * excess).mean())


def squared_offsets(points: Array, weights: Array) -> Array:
    """Return each coordinate's squared distance from the mean, in variances, up to ``_FAR``."""
    squares = (points - np.average(points, axis=0, weights=weights)) ** 2
    return np.minimum(squares / (np.average(squares, axis=0, weights=weights) + 1e-300), _FAR)


def width_error(points: Array, weights: Array) -> float:
    """Return the largest relative sampling error of a width, which a thin arm makes large."""
    squares = squared_offsets(points, weights := weights / weights.sum())
    return float(np.sqrt(weights**2 @ (squares - weights @ squares) ** 2).max() / 2)


def drift(points: Array, weights: Array) -> float:
    """Return the largest change between the halves of a sample, in sigmas of its sampling error.

    It is that of the evidence, and of each coordinate's mean and variance.
    """
    offsets = points - np.average(points, axis=0, weights=weights)
    squares = offsets**2 - np.average(offsets**2, axis=0, weights=weights)
    first, second = np.array_split(
        weights[:, None] * np.c_[np.ones(len(points)), offsets, squares], 2
    )
    error = np.sqrt(first.var(axis=0) / len(first) + second.var(axis=0) / len(second))
    return float(np.max(abs(first.mean(axis=0) - second.mean(axis=0)) / (error + 1e-300)))
