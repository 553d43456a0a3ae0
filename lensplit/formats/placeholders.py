"""Numbers that stand for a missing value, in a file that does not declare them.

Real columns have long tails, are rounded, and pile up where they were clipped. So a value is
judged by the others of about its size, and never by its size alone.
"""

from collections.abc import Iterator

import numpy as np

from lensplit.arrays import Array, Indices

_NINES = [10.0**digits - last for digits in range(2, 10) for last in (1, 0.1, 0.01, 0.001)]
_CUSTOMARY = np.array([-9, *_NINES, *np.negative(_NINES)], dtype=np.float32)
_CONTINUOUS = 20  # distinct values; fewer are codes or levels, which may lie far apart
_SHORT = 50  # rows; a list of clusters may hold a lone 99 by chance
_BLOCK = 2**22


def find_placeholder(column: Array) -> float | None:
    """Return a value that stands for missing ones among finite numbers, if there is one."""
    for start in range(0, len(column), _BLOCK):
        values, counts = np.unique(column[start : start + _BLOCK], return_counts=True)
        for rule in (_customary, _repeated, _enormous):
            for index in rule(values, counts):
                return float(values[index])
    return None


def _customary(values: Array, counts: Indices) -> Iterator[int]:
    """Yield -99, 9999 and their like, unless their neighbours are about as common."""
    listed = np.isin(values.astype(np.float32), _CUSTOMARY)
    if len(values) == 1 or counts.sum() < _SHORT:
        listed &= abs(values) >= 999
    for index in np.flatnonzero(listed).tolist():
        near = ~listed & (abs(values - values[index]) <= 0.1 * abs(values[index]))
        if counts[index] > 5 * counts[near].max(initial=0):
            yield index


def _repeated(values: Array, counts: Indices) -> Iterator[int]:
    """Yield values that recur where a continuous column has all but ended."""
    if len(values) < _CONTINUOUS:
        return
    sizes = abs(values)
    beyond = sizes > 2 * sizes[[len(sizes) // 4, -len(sizes) // 4]].max()
    far = np.flatnonzero(beyond & (counts >= 3) & (counts < counts.sum() / 2))
    suspects = far[np.argsort(counts[far])[-4:]]
    for index in suspects:
        # One placeholder must not hide a smaller one.
        others = np.delete(np.arange(len(values)), suspects[sizes[suspects] >= sizes[index]])
        half, most = (counts[others][sizes[others] > s * sizes[index]].sum() for s in (0.5, 0.75))
        if not half or counts[index] >= max(20, 10 * most):
            yield index


def _enormous(values: Array, counts: Indices) -> Iterator[int]:
    """Yield a whole number that is a thousand times all the others."""
    top = int(abs(values).argmax())
    judged = len(values) > 1 and counts.sum() >= _SHORT and values[top] == np.round(values[top])
    if judged and abs(values[top]) >= 1000 * abs(np.delete(values, top)).max(initial=1):
        yield top
