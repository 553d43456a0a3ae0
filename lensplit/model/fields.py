"""The fields that a survey measures, each a sum of terms along the line of sight."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from lensplit.arrays import Array, Scalar, column, everywhere, plane
from lensplit.model.parameters import Values
from lensplit.physics import kernels
from lensplit.physics.kernels import Geometry
from lensplit.physics.limber import LineOfSight
from lensplit.physics.matter import Matter
from lensplit.physics.redshifts import MAX_SHIFT, Distributions, choose_step, highest_redshift
from lensplit.vector.data import DataVector
from lensplit.vector.rows import Role


class Term(NamedTuple):
    """A radial kernel [1/Mpc] times an amplitude, which weigh the 3-D field ``traces``.

    ``kernel`` takes the share of each bin at each redshift, shape (..., n_bin, n_z).
    ``amplitude`` broadcasts to (..., n_bin).
    """

    kernel: Callable[[Array, Geometry, Values], Array]
    amplitude: Callable[[Values], Scalar]
    traces: str = "matter"


DENSITY = Term(lambda n, geometry, _: kernels.density_kernel(n, geometry), lambda v: v["b"])
LENSING = Term(lambda n, geometry, _: kernels.lensing_kernel(n, geometry), lambda _: 1.0)
ALIGNMENT = Term(
    lambda n, geometry, v: kernels.alignment_kernel(n, geometry, v["eta_IA"]),
    lambda v: column(v["A_IA"]),
)
CMB_LENSING = Term(lambda _, geometry, __: geometry.cmb, lambda _: 1.0)

TERMS: dict[Role, tuple[Term, ...]] = {
    "lens": (DENSITY,),
    "src": (LENSING, ALIGNMENT),
    "cmbkappa": (CMB_LENSING,),
}
# The table of each pair of 3-D fields, in alphabetical order.
SPECTRA: dict[tuple[str, ...], Callable[[Matter], Array]] = {
    ("matter", "matter"): lambda matter: matter.ln_nonlinear
}


class Fields:
    """The lens bins, the source bins and the CMB convergence of a vector, on one redshift grid.

    ``kernels_of`` maps each (role, bin) to the places of its terms among all the kernels, and
    ``reach`` gives the number of grid points past which each kernel vanishes.
    """

    def __init__(self, vector: DataVector) -> None:
        step = choose_step(vector.lenses, vector.sources)
        tables = {"lens": vector.lenses, "src": vector.sources}
        ends = {role: highest_redshift(each) + MAX_SHIFT for role, each in tables.items()}
        self.sight = LineOfSight(np.arange(step / 2, max(ends.values()), step), step)
        n_z = len(self.sight.z)
        self._distributions = {r: Distributions(t, step, n_z) for r, t in tables.items() if t}
        self._terms: list[tuple[Role, Term, slice]] = []
        self.kernels_of: dict[tuple[Role, int], list[int]] = {}
        self.reach: list[int] = []
        self._traces: list[str] = []
        for role, terms in TERMS.items():
            for term in terms if (count := vector.bins(role)) else ():
                start = len(self.reach)
                self._terms.append((role, term, slice(start, start + count)))
                for index in range(count):
                    self.kernels_of.setdefault((role, index + 1), []).append(start + index)
                self.reach += [int(np.sum(self.sight.z < ends.get(role, np.inf)))] * count
                self._traces += [term.traces] * count

    def spectrum(self, pair: Iterable[int]) -> tuple[str, ...]:
        """Name the 3-D spectrum of two kernels."""
        return tuple(sorted(self._traces[index] for index in pair))

    def shares(self, role: str, values: Values) -> Array:
        """Return the share of each bin's galaxies at each redshift, shape (..., n_bin, n_z)."""
        return self._distributions[role].shifted(values[f"dz_{role}"])

    def kernels(self, geometry: Geometry, values: Values) -> Array:
        """Return every term of every bin at unit amplitude, shape (..., n_kernel, n_z)."""
        shares = {role: self.shares(role, values) for role in self._distributions}
        each = [
            term.kernel(shares.get(role, geometry.z), geometry, values)
            for role, term, _ in self._terms
        ]
        return np.concatenate(each, axis=-2)

    def amplitudes(self, values: Values) -> Array:
        """Return what multiplies each kernel, with the shear calibration, shape (..., n_kernel)."""
        result = np.empty((*getattr(values["A_IA"], "shape", ()), len(self.reach)))
        for role, term, place in self._terms:
            result[..., place] = term.amplitude(values)
            if role == "src":
                result[..., place] *= 1 + values["m"]
        return result

    def totals(self, geometry: Geometry, values: Values) -> Array:
        """Return the sum of the terms of each of ``kernels_of``, shape (..., n_field, n_z)."""
        scaled = self.kernels(geometry, values) * self.amplitudes(values)[..., None]
        return np.stack([scaled[..., i, :].sum(axis=-2) for i in self.kernels_of.values()], axis=-2)

    @staticmethod
    def shear_kernel(shares: Array, geometry: Geometry, values: Values) -> Array:
        """Return the sum of the terms of any sources, before their calibration."""
        total = LENSING.kernel(shares, geometry, values)
        if not everywhere(values["A_IA"] == 0):
            total += plane(values["A_IA"]) * ALIGNMENT.kernel(shares, geometry, values)
        return total
