"""The rows of a survey that has no data yet."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, pairwise, product
from typing import Any

import numpy as np

from lensplit.errors import InputError
from lensplit.vector.data import DataVector, KappaFilter, Nz, refuse_oversized
from lensplit.vector.rows import DENSITY_SPLIT, STATISTICS, TWO_POINT, Row


def blank_vector(
    *,
    theta_edges: Sequence[float],
    lenses: Sequence[Any] = (),
    sources: Sequence[Any] = (),
    statistics: Sequence[str] | None = None,
    kappa_filter: Any = None,
    aperture_arcmin: float | None = None,
    mean_count: float | None = None,
    n_quantiles: int = 5,
) -> DataVector:
    """Return zeros for every pair of bins, with lenses paired only with themselves.

    Each of ``lenses`` and ``sources`` is a pair of arrays (z, n(z)), ``kappa_filter`` is (l, F(l)),
    and ``theta_edges`` are in arcmin. By default the statistics are all those that these allow:
    of the density split if it has an aperture, and otherwise the two-point functions.
    """
    edges = np.asarray(theta_edges, dtype=float)
    if edges.ndim != 1 or len(edges) < 2 or not np.all(np.diff([0, *edges, 10_800]) > 0):
        raise InputError(f"`theta_edges` is {theta_edges!r}; give rising, positive arcmin.")
    counts = {"lens": len(lenses), "src": len(sources), "cmbkappa": int(kappa_filter is not None)}
    family = DENSITY_SPLIT * bool(aperture_arcmin) + TWO_POINT * bool(
        statistics or not aperture_arcmin
    )
    possible = [name for name in family if all(map(counts.get, STATISTICS[name].roles))]
    wanted = list(statistics or possible)
    if not wanted or not set(wanted) <= set(possible):
        raise InputError(f"`statistics` is {statistics}; these bins allow {possible}.")

    def bins(name: str) -> Iterator[tuple[int, ...]]:
        roles = STATISTICS[name].roles
        numbers = [range(1, counts[role] + 1) for role in roles]
        if roles == ("src", "src"):
            return combinations_with_replacement(numbers[0], 2)
        return zip(*numbers, strict=True) if roles == ("lens", "lens") else product(*numbers)

    angles = [((low * high) ** 0.5, low, high) for low, high in pairwise(edges.tolist())]
    curves = [
        (name, pair, quantile, angles if STATISTICS[name].transform else [(0.0, 0.0, 0.0)])
        for name in wanted
        for pair in bins(name)
        for quantile in (range(1, n_quantiles + 1) if name in DENSITY_SPLIT else [0])
    ]
    refuse_oversized(sum(len(curve[-1]) for curve in curves), "The survey")
    rows = tuple(
        Row(name, pair, a[0], a[1], a[2], q) for name, pair, q, each in curves for a in each
    )
    split = {
        "aperture_arcmin": aperture_arcmin,
        "mean_count": mean_count,
        "n_quantiles": n_quantiles,
    }
    return DataVector(
        rows=rows,
        values=np.zeros(len(rows)),
        lenses=tuple(Nz(*np.asarray(table, dtype=float)) for table in lenses),
        sources=tuple(Nz(*np.asarray(table, dtype=float)) for table in sources),
        kappa_filter=None
        if kappa_filter is None
        else KappaFilter(*np.asarray(kappa_filter, float)),
        metadata=(split if aperture_arcmin else {}) | {"theta_unit": "arcmin"},
        origin="the survey",
    ).in_standard_order()
