"""Evaluating a function of one point, or of many in flat memory."""

from collections.abc import Callable, Mapping

import numpy as np
from threadpoolctl import ThreadpoolController

from lensplit.arrays import Array, Scalar

type Point = Mapping[str, Scalar]

CHUNK = 20  # points at a time: enough to share Python's overhead, few enough to stay in the cache
_threads = ThreadpoolController()
# Once it has freed a block this large, glibc keeps smaller ones instead of mapping each anew.
np.empty(2**21)


def in_chunks(function: Callable[[Point], Array], point: Point, size: int) -> Array:
    """Apply ``function`` to floats, or to arrays of one length ``size`` entries at a time."""
    # The matrices are too small to gain from threads.
    with _threads.limit(limits=1, user_api="blas"):
        if not (shape := np.shape(next(iter(point.values())))):
            return function(point)
        for start in range(0, shape[0], size):
            part = function({name: value[start : start + size] for name, value in point.items()})
            if not start:
                result = np.empty(shape + part.shape[1:])
            result[start : start + size] = part
    return result


def differentiate(
    function: Callable[[Array], Array],
    centre: Array,
    steps: Array,
    allows: Callable[[Array], Scalar],
) -> Array:
    """Return the derivatives of a function of points (n_point, n), shape (n_output, n).

    They are central differences, or of the same order on one side where ``allows`` ends.
    """
    moves = np.diag(steps)
    up, down = allows(centre + moves), allows(centre - moves)
    side = (np.asarray(up, float) - down)[:, None]  # 0: both are allowed
    near, far = np.where(side, side, 1), np.where(side, 2 * side, -1)
    values = function(np.vstack([centre + near * moves, centre + far * moves, centre]))
    first, second = np.split(values[:-1] - values[-1], 2)
    return (np.where(side, side * (4 * first - second), first - second) / (2 * steps[:, None])).T
