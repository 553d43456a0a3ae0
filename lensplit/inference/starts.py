"""Gaussians about the peaks of a sum of squares, from which a sampler starts."""

import numpy as np

from lensplit.arrays import Array
from lensplit.inference.fitting import Residuals, invert

_STEP = 2e-3  # of a prior's width
_MOST_ITERATIONS = 25
_DAMPINGS = np.array([0, 1, 10, 100, 1e3, 1e4, 1e5])  # in units of the priors' precision


def gaussian_starts(
    residuals: Residuals, starts: Array, mean: Array, width: Array, bounds: Array
) -> list[tuple[Array, Array]]:
    """Descend from each of ``starts`` by Gauss-Newton; return each distinct peak and covariance.

    Every prior counts as a Gaussian of this ``mean`` and ``width``. The true peak often lies in a
    corner of the flat ones, far from most of the posterior.
    """
    low, high = (bounds - mean) / width + [[2 * _STEP], [-2 * _STEP]]
    peaks: list[tuple[float, Array, Array]] = []

    def evaluate(x: Array) -> tuple[Array, Array]:
        rows = residuals(mean + width * x)
        return rows, np.nan_to_num(np.vecdot(rows, rows) + np.vecdot(x, x), nan=np.inf)

    def is_known(x: Array) -> bool:
        return any((x - peak) @ fisher @ (x - peak) < len(x) for _, peak, fisher in peaks)

    for x in ((starts - mean) / width).clip(low, high):
        fisher = None
        for _ in range(_MOST_ITERATIONS):
            rows, costs = evaluate(np.vstack([x, x + _STEP * np.eye(len(x))]))
            if np.isinf(costs[0]):
                break
            slopes = np.nan_to_num(rows[1:] - rows[0]) / _STEP
            fisher, gradient = slopes @ slopes.T + np.eye(len(x)), slopes @ rows[0] + x
            # A coordinate that presses on its bound stays there, and the others move.
            free = np.flatnonzero(np.where(gradient > 0, x > low, x < high))
            damped = fisher[np.ix_(free, free)] + _DAMPINGS[:, None, None] * np.eye(len(free))
            trials = np.tile(x, (len(_DAMPINGS), 1))
            trials[:, free] -= np.linalg.solve(damped, gradient[free])
            tried = evaluate(trials := trials.clip(low, high))[1]
            if tried.min() > costs[0] - 0.05 or is_known(x := trials[tried.argmin()]):
                break
        if fisher is not None and not is_known(x):
            peaks.append((costs[0] + np.linalg.slogdet(fisher)[1], x, fisher))
    best = min((cost for cost, _, _ in peaks), default=0)
    return [
        (mean + width * x, invert(fisher) * np.outer(width, width))
        for cost, x, fisher in peaks
        if cost < best + 20
    ]
