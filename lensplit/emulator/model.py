"""The emulator: a polynomial in four parameters for each node of the transfer table."""

from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from lensplit.arrays import Array, column
from lensplit.emulator.boltzmann import Densities, run_camb
from lensplit.emulator.domain import is_validated, nearest_validated
from lensplit.emulator.table import table_length, tabulate
from lensplit.formats.atomic import atomic_path
from lensplit.physics.background import Z_NODES, hubble_with_radiation
from lensplit.physics.matter import LinearTheory

BUNDLED = Path(str(files("lensplit") / "data" / "camb_emulator.npz"))


def coordinates(point: Densities) -> Array:
    """Return variables in which the table is close to a polynomial of low degree."""
    ombh2 = point.omegab * (point.H0 / 100) ** 2
    return np.log([point.omch2 + 0.3 * ombh2, ombh2, point.H0, point.omnuh2 + 1e-3]).T


def monomials(scaled: Array, exponents: Array) -> Array:
    """Return the terms, shape (..., n_term), for ``exponents`` of shape (4, n_term)."""
    degrees = np.arange(exponents[0].max() + 1)
    powers = (scaled[..., None] ** degrees).reshape(*scaled.shape[:-1], -1)
    return powers.take(exponents + len(degrees) * np.arange(4)[:, None], axis=-1).prod(axis=-2)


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
            return cls(**{k: v.astype(np.result_type(v, int)) for k, v in stored.items()})

    def save(self, path: Path, *, overwrite: bool) -> None:
        """Write the coefficients atomically."""
        with atomic_path(path, overwrite=overwrite) as scratch, scratch.open("wb") as file:
            np.savez(file, **self._asdict())

    def ln_transfer2(self, point: Densities, n_z: int) -> Array:
        """Return ln (delta/R)^2 at the first ``n_z`` redshift nodes, shape (..., n_z, n_k)."""
        terms = monomials((coordinates(point) - self.centre) / self.half_range, self.exponents)
        values = terms @ self.coefficients
        n_k = values.shape[-1] - self.components.shape[1]
        table = (values[..., n_k:] @ self.components[: n_z * n_k].T).reshape(
            *terms.shape[:-1], n_z, n_k
        )
        table += values[..., None, :n_k]
        return table


@cache
def bundled_emulator() -> Emulator:
    """Return the emulator that comes with the package."""
    return Emulator.load(BUNDLED)


def camb_theory(point: Densities, n_z: int) -> LinearTheory:
    """Return CAMB's linear theory: emulated where that is validated, and solved elsewhere."""
    emulated = is_validated(point)
    near = point if np.all(emulated) else nearest_validated(point)
    table = bundled_emulator().ln_transfer2(near, n_z)
    for index in () if near is point else map(tuple, np.argwhere(np.logical_not(emulated))):
        alone = Densities(*(float(np.asarray(value)[index]) for value in point))
        table[index] = tabulate(alone, run_camb(alone))[:n_z]
    h = point.H0 / 100
    hubble = hubble_with_radiation(Z_NODES, *map(column, (point.omegam, h, point.omnuh2)))
    f_nu = point.omnuh2 / (point.omegam * h**2)
    return LinearTheory(point.omegam, h, f_nu, hubble, table_length(point), table)
