"""Angular power spectra at every multipole, for covariances, mocks and CMB lensing."""

import numpy as np

from lensplit.arrays import Array
from lensplit.physics.background import LN_ONE_PLUS_Z
from lensplit.physics.interpolation import spline_matrix
from lensplit.physics.limber import LineOfSight, Multipoles, Slices
from lensplit.physics.matter import Matter
from lensplit.physics.wavenumbers import sample_table


def angular_spectra(matter: Matter, sight: LineOfSight, fields: Array, ell: Array) -> Array:
    """Return the Limber spectra of every pair of kernels, shape (n_field, n_field, len(ell)).

    ``fields`` has shape (n_field, n_z), on the grid of ``sight``, and ``ell`` starts at 1 or more.
    The grid stops short of the CMB, whose own spectrum is ``CmbConvergence``.
    """
    slices, multipoles = Slices(sight.z[0], sight.z[-1]), Multipoles(ell.max())
    geometry = sight.geometry(matter)
    power = slices.spread(sight.z) @ slices.power(matter, matter.ln_nonlinear, multipoles)
    return multipoles.unfold((fields[:, None] * fields * geometry.dchi) @ power, ell)


class CmbConvergence:
    """The Limber spectrum of CMB lensing, from a ``Matter`` that reaches last scattering."""

    def __init__(self, multipoles: Multipoles) -> None:
        nodes, weights = np.polynomial.legendre.leggauss(56)
        root = (nodes + 1) / 2  # of ln(1 + z)/ln(1 + z*), which crowds the nodes at late times
        ln_one_plus_z = LN_ONE_PLUS_Z[-1] * root**2
        self._one_plus_z = np.exp(ln_one_plus_z)
        self._dz = LN_ONE_PLUS_Z[-1] * root * weights * self._one_plus_z
        self._distances = spline_matrix(LN_ONE_PLUS_Z, ln_one_plus_z, 5)
        self._rows = spline_matrix(LN_ONE_PLUS_Z, ln_one_plus_z).astype(np.float32)
        self._ln_nu = multipoles.ln_nu.astype(np.float32)

    def reduced_spectrum(self, matter: Matter) -> Array:
        """Return the spectrum on the nodes of ``multipoles``, in their reduced form."""
        chi = self._distances @ matter.chi
        kernel = self._one_plus_z * chi * (1 - chi / matter.chi[-1])
        kernel *= 1.5 * matter.omegam * matter.hubble[0] ** 2
        ln_x = self._ln_nu + np.log(matter.length / chi, dtype=np.float32)[:, None]
        delta2 = np.exp(sample_table(self._rows @ matter.ln_nonlinear, ln_x))
        return (kernel**2 * chi * self._dz * (self._distances @ (1 / matter.hubble))) @ delta2
