"""The grids of a Limber projection.

Kernels can be sharp, so they live on a fine, even grid in redshift. The power spectrum is smooth,
so it is evaluated on a few slices and multipoles, and splines carry it to the rest.
"""

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import make_interp_spline

from lensplit.arrays import Array
from lensplit.physics.background import LN_ONE_PLUS_Z, nodes_to_reach
from lensplit.physics.interpolation import SplineSum, Warp, spline_matrix
from lensplit.physics.kernels import Geometry
from lensplit.physics.matter import Matter
from lensplit.physics.redshifts import (
    MAX_SHIFT,
    Distributions,
    Table,
    choose_step,
    highest_redshift,
)
from lensplit.physics.wavenumbers import sample_table

# Both sets of nodes crowd where the baryon wiggles reach the angles and redshifts of surveys.
_MULTIPOLES = Warp(step=0.35, extra=44, centre=np.log(170), width=1.5)
_SLICES = Warp(step=0.45, extra=30, centre=np.log(0.55), width=1.3)


class Multipoles:
    """The nodes in ln(l + 1/2), from l = 1 to ``ell_max``.

    A *reduced spectrum* is C_l (l + 1/2)^3/(2 pi^2) at these nodes: the form in which
    k^3 P/(2 pi^2) projects with no further factor.
    """

    def __init__(self, ell_max: float) -> None:
        self.ln_nu = _MULTIPOLES.nodes(np.log(1.5), np.log(ell_max + 0.5))
        self._sum = SplineSum(self.ln_nu)

    def fold(self, ell: Array, weights: Array) -> Array:
        """Return the matrix that takes a reduced spectrum to the sum of ``weights`` times C_l.

        ``weights`` has shape (..., len(ell)), and the result (..., n_node).
        """
        nu = ell + 0.5  # what is splined is nu C_l, which is the flattest
        return self._sum(np.log(nu), weights / nu) * (2 * np.pi**2 * np.exp(-2 * self.ln_nu))

    def unfold(self, reduced: Array, ell: Array) -> Array:
        """Return C_l, shape (..., len(ell)), from reduced spectra of shape (..., n_node)."""
        flat = reduced * (2 * np.pi**2 * np.exp(-2 * self.ln_nu))
        return make_interp_spline(self.ln_nu, flat, k=5, axis=-1)(np.log(ell + 0.5)) / (ell + 0.5)


class Slices:
    """The redshifts from ``z_min`` to ``z_max`` at which the power spectrum is evaluated."""

    def __init__(self, z_min: float, z_max: float) -> None:
        nodes = _SLICES.nodes(np.log(z_min), np.log(z_max))
        self.z = np.geomspace(z_min, z_max, 6) if len(nodes) < 6 else np.exp(nodes)
        self.n_table_rows = nodes_to_reach(self.z[-1])
        self._distances = spline_matrix(LN_ONE_PLUS_Z, np.log1p(self.z), 5)
        self._rows = spline_matrix(LN_ONE_PLUS_Z[: self.n_table_rows], np.log1p(self.z)).astype(
            np.float32
        )

    def spread(self, z: Array) -> Array:
        """Return the matrix, shape (len(z), n_slice), that interpolates from the slices."""
        return spline_matrix(np.log(self.z), np.log(z), 5)

    def power(self, matter: Matter, table: Array, multipoles: Multipoles) -> Array:
        """Return each slice's reduced spectrum per unit depth [Mpc], shape (n_slice, n_node).

        ``table`` is a spectrum of ``matter``, or a stack of them. The result stands for
        P((l + 1/2)/chi)/chi^2.
        """
        chi = (self._distances @ matter.chi).astype(np.float32)[:, None]
        ln_x = multipoles.ln_nu.astype(np.float32) + np.log(np.float32(matter.length) / chi)
        return chi * np.exp(sample_table(self._rows @ table[..., : self.n_table_rows, :], ln_x))


class LineOfSight:
    """The fine redshift grid of a survey, with its lens and source bins, lenses first."""

    def __init__(self, lenses: Sequence[Table], sources: Sequence[Table]) -> None:
        tables = [*lenses, *sources]
        self.step = choose_step(lenses, sources)
        self.z = np.arange(self.step / 2, highest_redshift(tables) + MAX_SHIFT, self.step)
        self.distributions = Distributions(tables, self.step, len(self.z))
        self.n_table_rows = nodes_to_reach(self.z[-1])
        self._all_nodes = spline_matrix(LN_ONE_PLUS_Z, np.log1p(self.z), 5)
        self._table_rows = spline_matrix(LN_ONE_PLUS_Z[: self.n_table_rows], np.log1p(self.z))

    def geometry(self, matter: Matter) -> Geometry:
        """Put a cosmology on the grid."""
        chi = self._all_nodes @ matter.chi
        lensing = 1.5 * matter.omegam * matter.hubble[0] ** 2 * (1 + self.z) * chi
        return Geometry(
            z=self.z,
            chi=chi,
            dchi=self._all_nodes @ (self.step / matter.hubble),
            lensing=lensing,
            alignment=self._table_rows
            @ (0.0139 * matter.omegam / matter.growth[: self.n_table_rows]),
            cmb=lensing * (1 - chi / matter.chi[-1]),
        )
