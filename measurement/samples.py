"""Galaxies in memory, one redshift bin at a time."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from lensplit.arrays import Array, Indices, Mask


@dataclass(frozen=True, eq=False)
class Points:
    """Weighted equatorial positions, in degrees."""

    ra: Array
    dec: Array
    weight: Array

    def __len__(self) -> int:
        return len(self.ra)

    @property
    def columns(self) -> list[Array]:
        """Every array of the sample."""
        return [getattr(self, field.name) for field in fields(self)]

    def select(self, keep: Mask | Indices | slice) -> Self:
        """Return the chosen objects."""
        return type(self)(*(column[keep] for column in self.columns))

    def thinned(self, size: int) -> Self:
        """Return evenly spaced objects: all of them, or between ``size`` and twice as many."""
        return self.select(slice(None, None, max(1, len(self) // size)))

    @property
    def effective_number(self) -> float:
        """The number of equal weights with the same shot noise: (sum w)^2 / sum w^2."""
        return float(self.weight.sum(dtype=float) ** 2 / np.sum(self.weight**2, dtype=float))


@dataclass(frozen=True, eq=False)
class Sources(Points):
    """Calibrated shear estimates g1 + i g2 in TreeCorr's convention: x west, y north."""

    shear: Array

    @property
    def sigma_e(self) -> float:
        """The dispersion of one component, as it enters a weighted mean."""
        squares = np.sum(np.abs(self.weight * self.shear) ** 2, dtype=float)
        return float(np.sqrt(squares / np.sum(self.weight**2, dtype=float) / 2))


@dataclass(frozen=True, eq=False)
class Scalars(Points):
    """The values of a map at the centres of its pixels."""

    value: Array
