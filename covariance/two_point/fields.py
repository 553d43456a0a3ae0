"""The fields of a survey at the fiducial parameters: their kernels and their spectra."""

from collections.abc import Mapping

import numpy as np
from lensplit.physics.spectra import CmbConvergence, angular_spectra
from lensplit.physics.two_point import TwoPointModel

from covariance.fiducial import AMPLITUDES, COSMOLOGY, fiducial_matter
from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.physics import kernels
from lensplit.physics.limber import LineOfSight, Multipoles
from lensplit.vector.data import DataVector


def nuisance_defaults(vector: DataVector) -> dict[str, float]:
    """Return every nuisance parameter of a vector, at the value that leaves no trace."""
    lenses, sources = len(vector.lenses), len(vector.sources)
    counts = {"b": lenses, "dz_lens": lenses, "dz_src": sources, "m": sources}
    numbered = {
        f"{stem}{number}": float(stem == "b")
        for stem, count in counts.items()
        for number in range(1, count + 1)
    }
    return numbered | {"A_IA": 0.0, "eta_IA": 0.0}


class Fields:
    """Galaxy densities, shears and the unfiltered CMB convergence, in the order of ``Layout``.

    ``kernels`` [1/Mpc], shape (n_field, n_z), include bias, shear calibration and alignments.
    ``params`` holds every parameter under its Cobaya name.
    """

    def __init__(self, vector: DataVector, params: Mapping[str, float]) -> None:
        nuisances = nuisance_defaults(vector)
        known = [*COSMOLOGY, *AMPLITUDES, *nuisances]
        if unknown := [name for name in params if name not in known]:
            raise InputError(f"`params` names {unknown}; {vector.origin} has {', '.join(known)}.")
        biases = {f"b{n}" for row in vector.rows for role, n in row.tracers if role == "lens"}
        if missing := sorted(name for name in biases if not params.get(name, 0) > 0):
            raise InputError(
                f"{vector.origin} has lens galaxies, whose variance depends on their bias; give "
                f"a positive {', '.join(missing)} under `params`."
            )
        self.matter, cosmology = fiducial_matter(params)
        self.params = cosmology | {name: params.get(name, v) for name, v in nuisances.items()}
        self.sight = LineOfSight(vector.lenses, vector.sources)
        self.geometry = geometry = self.sight.geometry(self.matter)
        self._shifts = self._numbered("dz_lens") + self._numbered("dz_src")
        lenses, sources = np.split(
            self.sight.distributions.shifted(self._shifts), [len(vector.lenses)]
        )
        shear = kernels.lensing_kernel(sources, geometry) + self.params[
            "A_IA"
        ] * kernels.alignment_kernel(sources, geometry, self.params["eta_IA"])
        self.kernels = (
            np.vstack([kernels.density_kernel(lenses, geometry), shear, geometry.cmb])
            * np.array([[*self._numbered("b"), *(1 + m for m in self._numbered("m")), 1]]).T
        )

    def _numbered(self, stem: str) -> list[float]:
        return [value for name, value in self.params.items() if name.rstrip("0123456789") == stem]

    def spectra(self, ell: Array) -> Array:
        """Return the signal of every pair of fields, shape (n_field, n_field, len(ell))."""
        spectra = angular_spectra(self.matter, self.sight, self.kernels, ell)
        multipoles = Multipoles(ell.max())
        reduced = CmbConvergence(multipoles).reduced_spectrum(self.matter)
        spectra[-1, -1] = multipoles.unfold(reduced, ell)
        return spectra

    def predict(self, model: TwoPointModel) -> Array:
        """Evaluate the likelihood's model of a vector with the same redshift bins."""
        terms = model.terms(model.cosmology(self.matter), self._shifts, self.params["eta_IA"])
        return model.combine(terms, self._numbered("b"), self._numbered("m"), self.params["A_IA"])
