"""The six two-point functions of DES & SPT (2019, arXiv:1810.02322), section II.1."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.formats.kappa_filter import MAX_MULTIPOLE
from lensplit.formats.rows import Role, Row
from lensplit.formats.vector import DataVector
from lensplit.physics import kernels, transforms
from lensplit.physics.limber import LineOfSight, Multipoles, Slices
from lensplit.physics.matter import Matter
from lensplit.units import ARCMIN

TRANSFORMS: dict[str, transforms.Transform] = {
    "xip": "j0",
    "xim": "j4",
    "gammat": "j2",
    "wtheta": "legendre",
    "galaxy_cmbkappa": "legendre",
    "shear_cmbkappa": "j2",
}


class TwoPointCosmology(NamedTuple):
    """The part of the model that no nuisance parameter changes."""

    geometry: kernels.Geometry
    power: Array


def edges_in_radians(row: Row) -> tuple[float, float]:
    """Return the annulus of a row; a point value has two equal edges."""
    low, high = (row.theta_min, row.theta_max) if row.theta_max else (row.theta, row.theta)
    return low * ARCMIN, high * ARCMIN


def filter_at_integers(vector: DataVector) -> Array:
    """Return the filter of the CMB map from l = 1 to its last multipole."""
    if vector.kappa_filter is None:
        raise InputError(
            f"{vector.origin} has cross-correlations with CMB lensing but no filter for that map; "
            "set `kappa_filter`, for example {fwhm_arcmin: 5.4, ell_min: 30, ell_max: 3000}."
        )
    ell, beam = vector.kappa_filter
    if not (np.all(np.diff(ell) > 0) and np.all(np.isfinite(beam)) and np.any(beam)):
        raise InputError(f"{vector.origin}: the CMB filter needs rising l and finite F(l) != 0.")
    if ell[-1] > MAX_MULTIPOLE:
        raise InputError(
            f"{vector.origin}: the CMB filter runs to l = {ell[-1]:g}; end it by {MAX_MULTIPOLE}."
        )
    return np.interp(np.arange(1, int(ell[-1]) + 1), ell, beam, left=0)


class TwoPointModel:
    """Predicts the rows of a data vector, in three stages from the slowest to the fastest.

    ``cosmology`` evaluates the power spectrum, ``terms`` projects it for given redshift
    distributions, and ``combine`` applies the amplitudes, in which the result is a polynomial.
    """

    def __init__(self, vector: DataVector) -> None:
        self._n_lens, self._n_src = len(vector.lenses), len(vector.sources)
        self._sight = LineOfSight(vector.lenses, vector.sources)
        self._slices = Slices(self._sight.z[0], self._sight.z[-1])
        self._spread = self._slices.spread(self._sight.z).astype(np.float32)
        self.n_table_rows = max(self._slices.n_table_rows, self._sight.n_table_rows)

        blocks: dict[tuple[str, tuple[int, ...]], list[int]] = defaultdict(list)
        for index, row in enumerate(vector.rows):
            blocks[row.statistic, row.bins].append(index)
        self._index_products([vector.rows[members[0]] for members in blocks.values()])
        self._multipoles, weights = fold_transforms(vector)
        width = max(map(len, blocks.values()))
        self._transforms = np.zeros((len(blocks), weights.shape[1], width))
        self._place = np.empty((3, len(vector.rows)), dtype=np.intp)
        for block, members in enumerate(blocks.values()):
            self._transforms[block, :, : len(members)] = weights[members].T
            starts = (3 * block + np.arange(3)[:, None]) * width
            self._place[:, members] = starts + np.arange(len(members))
        self._amplitudes = np.array(
            [[self._field(*tracer) for tracer in row.tracers] for row in vector.rows]
        ).T.copy()

    def _field(self, role: Role, number: int) -> int:
        """Index a kernel. The order is lenses, sources, the CMB, then the sources' alignments."""
        first = {"lens": 0, "src": self._n_lens, "cmbkappa": self._n_lens + self._n_src}
        return first[role] + number - 1

    def _index_products(self, blocks: list[Row]) -> None:
        """List the kernel products, and which of them make each power of A_IA in each block."""
        products: dict[tuple[int, ...], int] = {}
        self._products_of = np.full((len(blocks), 4), -1)
        for block, row in enumerate(blocks):
            first, second = (
                [
                    self._field(role, n),
                    *([self._field(role, n) + self._n_src + 1] * (role == "src")),
                ]
                for role, n in row.tracers
            )
            for i, a in enumerate(first):
                for j, b in enumerate(second):
                    product = products.setdefault(tuple(sorted((a, b))), len(products))
                    self._products_of[block, [[0, 1], [3, 2]][i][j]] = product
        self._left, self._right = np.array(list(products)).T.copy()

    def cosmology(self, matter: Matter) -> TwoPointCosmology:
        """Evaluate the distances and the non-linear power."""
        power = self._slices.power(matter, matter.ln_nonlinear, self._multipoles)
        return TwoPointCosmology(self._sight.geometry(matter), power)

    def terms(self, cosmology: TwoPointCosmology, dz: Sequence[float], eta_ia: float) -> Array:
        """Return the coefficients of 1, A_IA and A_IA^2 at b = 1 and m = 0, shape (3, n_row).

        ``dz`` holds the photo-z shift of each lens bin and then of each source bin.
        """
        geometry = cosmology.geometry
        shares = self._sight.distributions.shifted(dz)
        lenses, sources = shares[: self._n_lens], shares[self._n_lens :]
        fields = np.concatenate(
            [
                kernels.density_kernel(lenses, geometry),
                kernels.lensing_kernel(sources, geometry),
                geometry.cmb[None],
                kernels.alignment_kernel(sources, geometry, eta_ia),
            ]
        )
        fields *= np.sqrt(geometry.dchi)
        fields[abs(fields) < 1e-14] = 0  # smaller products are subnormal, and slow the processor
        fields = fields.astype(np.float32)
        products = fields.take(self._left, axis=0)
        products *= fields.take(self._right, axis=0)
        spectra = np.zeros((len(products) + 1, cosmology.power.shape[1]))
        spectra[:-1] = (products @ self._spread) @ cosmology.power
        by_block = spectra.take(self._products_of, axis=0)
        by_block[:, 1] += by_block[:, 3]
        return (by_block[:, :3] @ self._transforms).take(self._place)

    def combine(self, terms: Array, b: Sequence[float], m: Sequence[float], a_ia: float) -> Array:
        """Return the prediction for biases ``b``, shear calibrations ``m`` and A_IA."""
        first, second = np.array([*b, *(1 + value for value in m), 1.0]).take(self._amplitudes)
        return first * second * (np.array([1.0, a_ia, a_ia * a_ia]) @ terms)


def fold_transforms(vector: DataVector) -> tuple[Multipoles, Array]:
    """Return the multipole nodes, and each row's weights on them, shape (n_row, n_node)."""
    filtered = [row.statistic.endswith("cmbkappa") for row in vector.rows]
    beam = filter_at_integers(vector) if any(filtered) else np.empty(0)
    edges = [edges_in_radians(row) for row in vector.rows]
    multipoles = Multipoles(max(len(beam), *(transforms.highest_multipole(*e) for e in edges)))

    @cache
    def fold(statistic: str, low: float, high: float) -> Array:
        transform = TRANSFORMS[statistic]
        if statistic.endswith("cmbkappa"):
            weights = transforms.weights_at_integers(transform, len(beam), low, high)
            return multipoles.fold(np.arange(1.0, len(beam) + 1), beam * weights)
        return multipoles.fold(*transforms.quadrature(transform, low, high))

    return multipoles, np.array(
        [fold(row.statistic, *edge) for row, edge in zip(vector.rows, edges, strict=True)]
    )
