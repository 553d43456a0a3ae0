"""A data vector with everything needed to model it, whichever file it came from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from lensplit.arrays import Array, Indices
from lensplit.errors import InputError
from lensplit.formats.rows import Row, ordered_bins

MAX_ROWS = 20_000  # a covariance of 3.2 GB


class Nz(NamedTuple):
    """A redshift distribution of any normalisation, tabulated at bin centres."""

    z: Array
    nz: Array


NO_NZ = Nz(np.empty(0), np.empty(0))  # of a bin whose file does not give one


class KappaFilter(NamedTuple):
    """The filter F(l) of the CMB lensing map: linear between the multipoles, zero outside."""

    ell: Array
    beam: Array


@dataclass(frozen=True, eq=False)
class DataVector:
    """Labelled values and their covariance.

    ``metadata`` holds numbers and text. ``extras`` holds arrays that no likelihood fits, such as
    null tests; they keep the shape that they were written with. ``origin`` names the vector in
    messages, and ``skipped`` the statistics of its file that we do not model.
    """

    rows: tuple[Row, ...]
    values: Array
    covariance: Array | None = None
    lenses: tuple[Nz, ...] = ()
    sources: tuple[Nz, ...] = ()
    kappa_filter: KappaFilter | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    extras: dict[str, Array] = field(default_factory=dict)
    origin: str = "the data vector"
    skipped: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        size = len(self.rows)
        if self.values.shape != (size,):
            raise InputError(f"{self.origin} has {size} labels for {self.values.size} values.")
        if self.covariance is not None and self.covariance.shape != (size, size):
            raise InputError(
                f"{self.origin} has {size} values but a covariance of shape "
                f"{self.covariance.shape}; rebuild the covariance with the same binning."
            )

    @property
    def statistics(self) -> list[str]:
        """The statistics present, in the order of the rows."""
        return list(dict.fromkeys(row.statistic for row in self.rows))

    @property
    def simulated(self) -> bool:
        """Whether the values come from a model or a mock, not from the sky."""
        return bool(self.metadata.get("simulated", False))

    def take(self, indices: Indices | Sequence[int]) -> Self:
        """Return the given rows, in the given order."""
        index = np.asarray(indices, dtype=np.intp)
        return replace(
            self,
            rows=tuple(self.rows[i] for i in index),
            values=self.values[index],
            covariance=None if self.covariance is None else self.covariance[np.ix_(index, index)],
        )

    def in_standard_order(self) -> Self:
        """Return the rows sorted by their labels, which must be unique."""
        rows = [row._replace(bins=ordered_bins(row.statistic, row.bins)) for row in self.rows]
        counts = Counter(row.sort_key for row in rows)
        if repeated := [row for row in rows if counts[row.sort_key] > 1]:
            raise InputError(
                f"{self.origin} holds {repeated[0]} more than once; keep one row for each label."
            )
        order = sorted(range(len(rows)), key=lambda i: rows[i].sort_key)
        return replace(self, rows=tuple(rows)).take(order)


def refuse_oversized(size: int, origin: str) -> None:
    """Stop before a covariance too large to factorise is loaded."""
    if size > MAX_ROWS:
        raise InputError(
            f"{origin} has {size} rows, and the limit is {MAX_ROWS}; use wider angular bins."
        )
