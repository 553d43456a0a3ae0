"""The spectra and shifts of the mocks: Gruen et al. (2018, arXiv:1710.05045), Appendix B."""

from typing import NamedTuple

import numpy as np
from lensplit.physics.density_split import DensitySplitModel
from lensplit.physics.spectra import angular_spectra

from covariance.split.settings import Parameters, nuisance_names
from lensplit.arrays import Array
from lensplit.physics import kernels
from lensplit.physics.background import Z_NODES
from lensplit.physics.matter import eisenstein_hu_theory, evolve
from lensplit.vector.data import DataVector

_TAIL = 5e-4  # the share of the tracers that lies beyond each end of the overlap


class Recipe(NamedTuple):
    """The tracers' contrast over their bias, and then each source bin's convergence.

    ``total`` holds the spectra of these fields from l = 0, shape (lmax + 1, n, n), and
    ``lognormal`` those of their log-normal parts, which are never below minus ``shifts``.
    """

    shifts: Array
    total: Array
    lognormal: Array


class Fiducial:
    """The model of a data vector's rows, at the parameters of the mocks."""

    def __init__(self, vector: DataVector, params: Parameters) -> None:
        self.params, self._model = params, DensitySplitModel(vector)
        self._zeros = [0.0] * len(vector.sources)
        linear = eisenstein_hu_theory(params.omegam, params.omegab, params.H0 / 100, len(Z_NODES))
        self._matter, self._As, _ = evolve(linear, params.ns, sigma8=params.sigma8)
        self._cosmology = self._model.cosmology(self._matter)

    @property
    def truth(self) -> dict[str, float]:
        """Every parameter of the mocks, derived ones too, under its Cobaya name."""
        p = self.params
        absent = dict.fromkeys(["omnuh2", "A_IA", "eta_IA", *nuisance_names(len(self._zeros))], 0.0)
        return p.model_dump() | {"As": self._As, "S8": p.sigma8 * (p.omegam / 0.3) ** 0.5} | absent

    def predict(self, **nuisances: float) -> Array:
        """Return each row. Nuisance parameters, under their Cobaya names, are 0 unless given."""
        p, numbers = self.params, range(1, len(self._zeros) + 1)
        dz, m, bias = (
            [nuisances.get(f"{stem}{n}", 0.0) for n in numbers] for stem in ("dz_src", "m", "b_src")
        )
        dz_lens = nuisances.get("dz_lens", 0.0)
        sky = self._model.split(self._cosmology, p.b, p.alpha0, p.alpha1, p.dS3, dz_lens)
        return self._model.calibrate(self._model.signal(sky, dz_src=dz, b_src=bias, r=p.r), m)

    def recipe(self, lmax: int) -> Recipe:
        """Match the second moments at every multipole, and the third ones in the aperture."""
        model, geometry = self._model, self._cosmology.geometry
        sky = model.split(self._cosmology, self.params.b, dS3=self.params.dS3)
        shares = model.sight.distributions.shifted([0.0, *self._zeros])
        below = shares[0].cumsum()
        inside = (below > _TAIL) & (below - shares[0] < 1 - _TAIL)
        density = kernels.density_kernel(shares[:1], geometry)
        lensing = kernels.lensing_kernel(shares[1:], geometry)
        ell = np.arange(1.0, lmax + 1)
        total, lognormal = (
            angular_spectra(self._matter, model.sight, np.vstack([density, kernel]), ell).T
            for kernel in (lensing, lensing * inside)
        )
        shifts = np.array([sky.field.shift])
        if self._zeros:
            with np.errstate(divide="ignore", invalid="ignore"):
                kappa0 = model.convergence_shifts(sky, self._zeros)
            # Without positive skewness a convergence is Gaussian, the limit of a large shift.
            shifts = np.append(shifts, np.where((kappa0 > 1e-6) & (kappa0 < 1), kappa0, 1))
            second, third = model.aperture_moments(self._cosmology)[:, inside]
            lognormal[:, 1:, 1:] *= lognormal_shares(
                shifts,
                density[0, inside],
                lensing[:, inside],
                second * geometry.dchi[inside],
                third * geometry.dchi[inside] * (1 + self.params.dS3),
            )
        # Only the tracers' correlation with the matter distinguishes the two fields.
        total[:, 0, 1:] *= self.params.r
        lognormal[:, 0] = lognormal[:, :, 0] = total[:, :, 0] = total[:, 0]
        from_zero = ((1, 0), (0, 0), (0, 0))
        return Recipe(shifts, np.pad(total, from_zero), np.pad(lognormal, from_zero))


def lognormal_shares(
    shifts: Array, density: Array, lensing: Array, second: Array, third: Array
) -> Array:
    """Return the share of the overlap's convergence spectra that is log-normal, (n_src, n_src).

    It gives <delta kappa_i kappa_j> its tree-level value. ``second`` and ``third`` are the
    aperture's moments in each slice of the overlap, times the slice's depth.
    """
    cross = lensing @ (density * second)
    ratio = cross / shifts[1:]
    excess = (lensing * density * third) @ lensing.T - np.outer(cross, cross) / shifts[0]
    slope = ratio + ratio[:, None] + np.outer(ratio, ratio) / shifts[0]
    return (excess / np.maximum(slope * ((lensing * second) @ lensing.T), 1e-100)).clip(0, 1)
