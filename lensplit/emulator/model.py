"""The emulator: a polynomial in four parameters for each node of the transfer table."""

import logging
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from lensplit.arrays import Array, column, everywhere
from lensplit.emulator.boltzmann import Densities, run_camb
from lensplit.emulator.domain import is_validated, nearest_validated
from lensplit.emulator.table import table_length, tabulate
from lensplit.formats.atomic import atomic_path
from lensplit.physics.background import Z_NODES, hubble_with_radiation
from lensplit.physics.matter import LinearTheory

BUNDLED = Path(str(files("lensplit") / "data" / "camb_emulator.npz"))

log = logging.getLogger(__name__)


def coordinates(point: Densities) -> Array:
    """Return variables in which the table is close to a polynomial of low degree."""
    ombh2 = point.omegab * (point.H0 / 100) ** 2
    return np.log([point.omch2 + 0.3 * ombh2, ombh2, point.H0, point.omnuh2 + 1e-3]).T


def monomials(scaled: Array, exponents: Array) -> Array:
    """Return the terms, shape (..., n_term), for ``exponents`` of shape (4, n_term)."""
    degrees = np.arange(exponents[0].max() + 1)
    powers = scaled.T[..., None] ** degrees
    a, b, c, d = (each.take(which, axis=-1) for each, which in zip(powers, exponents, strict=True))
    return (a * b) * (c * d)


class Emulator(NamedTuple):
    """Today's table directly, and its change with redshift through principal components."""

    centre: Array  # of the coordinates, shape (4,)
    half_range: Array
    exponents: Array  # (4, n_term)
    coefficients: Array  # (n_term, n_k + n_component)
    components: Array  # (n_z n_k, n_component)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the coefficients."""
        with np.load(path) as stored:
            return cls(**stored)

    def save(self, path: Path, *, overwrite: bool) -> None:
        """Write the coefficients atomically."""
        with atomic_path(path, overwrite=overwrite) as scratch, scratch.open("wb") as file:
            np.savez(file, **self._asdict())

    def ln_transfer2(self, point: Densities, n_z: int) -> Array:
        """Return ln (delta/R)^2 at the first ``n_z`` redshift nodes, shape (..., n_z, n_k)."""
        terms = monomials((coordinates(point) - self.centre) / self.half_range, self.exponents)
        values = terms.astype(self.coefficients.dtype) @ self.coefficients
        n_k = values.shape[-1] - self.components.shape[1]
        table = values[..., n_k:] @ self.components[: n_z * n_k].T
        return table.reshape(*terms.shape[:-1], n_z, n_k) + values[..., None, :n_k]


@cache
def bundled_emulator(dtype: Any = np.float32) -> Emulator:
    """Return the emulator that comes with the package, to compute in the given precision."""
    stored = Emulator.load(BUNDLED)
    return stored._replace(
        coefficients=stored.coefficients.astype(dtype), components=stored.components.astype(dtype)
    )


@cache
def _warn_once() -> None:
    log.warning("Calling CAMB, which is far slower, outside the emulator's range.")


def camb_theory(point: Densities, n_z: int, dtype: Any = float) -> LinearTheory:
    """Return CAMB's linear theory: emulated where that is validated, and solved elsewhere."""
    emulated = is_validated(point)
    near = point if everywhere(emulated) else nearest_validated(point)
    table = bundled_emulator(dtype).ln_transfer2(near, n_z)
    for index in () if near is point else map(tuple, np.argwhere(np.logical_not(emulated))):
        _warn_once()
        alone = Densities(*(float(np.asarray(value)[index]) for value in point))
        table[index] = tabulate(alone, run_camb(alone))[:n_z]
    h = point.H0 / 100
    hubble = hubble_with_radiation(Z_NODES, *map(column, (point.omegam, h, point.omnuh2)))
    f_nu = point.omnuh2 / (point.omegam * h**2)
    return LinearTheory(point.omegam, h, f_nu, hubble, table_length(point), table)
