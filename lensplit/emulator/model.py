"""The emulator: a polynomial in four parameters for each node of the transfer table."""

from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from lensplit.arrays import Array
from lensplit.emulator.boltzmann import Densities, run_camb
from lensplit.emulator.domain import is_validated
from lensplit.emulator.table import table_length, tabulate
from lensplit.formats.atomic import atomic_path
from lensplit.physics.background import Z_NODES, hubble_with_radiation
from lensplit.physics.matter import LinearTheory

BUNDLED = Path(str(files("lensplit") / "data" / "camb_emulator.npz"))


def coordinates(point: Densities) -> Array:
    """Return variables in which the table is close to a polynomial of low degree."""
    ombh2 = point.omegab * (point.H0 / 100) ** 2
    return np.log([point.omch2 + 0.3 * ombh2, ombh2, point.H0, point.omnuh2 + 1e-3])


def monomials(scaled: Array, exponents: Array) -> Array:
    """Return the terms, shape (n_term,), for ``exponents`` of shape (4, n_term)."""
    powers = scaled[:, None] ** np.arange(exponents[0].max() + 1)
    return (
        powers[0, exponents[0]]
        * powers[1, exponents[1]]
        * (powers[2, exponents[2]] * powers[3, exponents[3]])
    )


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
        """Return ln (delta/R)^2 at the first ``n_z`` redshift nodes, shape (n_z, n_k)."""
        terms = monomials((coordinates(point) - self.centre) / self.half_range, self.exponents)
        values = terms.astype(np.float32) @ self.coefficients
        n_k = len(values) - self.components.shape[1]
        return (self.components[: n_z * n_k] @ values[n_k:]).reshape(n_z, n_k) + values[:n_k]


@cache
def bundled_emulator() -> Emulator:
    """Return the emulator that comes with the package."""
    return Emulator.load(BUNDLED)


def camb_theory(point: Densities, n_z: int) -> LinearTheory:
    """Return CAMB's linear theory: emulated where that is validated, and solved elsewhere."""
    if is_validated(point):
        table = bundled_emulator().ln_transfer2(point, n_z)
    else:
        table = tabulate(point, run_camb(point))[:n_z]
    h = point.H0 / 100
    hubble = hubble_with_radiation(Z_NODES, point.omegam, h, point.omnuh2)
    f_nu = point.omnuh2 / (point.omegam * h**2)
    return LinearTheory(point.omegam, h, f_nu, hubble, table_length(point), table)
