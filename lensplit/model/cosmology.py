"""From cosmological parameters to the matter field."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lensplit.arrays import Scalar
from lensplit.emulator.boltzmann import Densities
from lensplit.emulator.domain import is_validated, nearest_validated
from lensplit.emulator.model import camb_theory
from lensplit.errors import InputError
from lensplit.model.parameters import COSMOLOGY
from lensplit.physics.matter import Matter, eisenstein_hu_theory, evolve

AMPLITUDES = ("As", "sigma8")
PRECISIONS = {"double": np.float64, "single": np.float32}


def densities(params: Mapping[str, Scalar]) -> Densities:
    """Pick out the parameters of the transfer function."""
    return Densities(*(params[name] for name in Densities._fields))


class Cosmology:
    """Flat LCDM with halofit, on the linear theory ``linear``."""

    def __init__(self, linear: str = "camb_emulator") -> None:
        if linear not in ("camb_emulator", "eisenstein_hu"):
            raise InputError(f"`linear` is {linear!r}; choose camb_emulator or eisenstein_hu.")
        self._emulated = linear == "camb_emulator"
        self.parameters = {parameter.name: parameter for parameter in COSMOLOGY}
        if not self._emulated:
            self.parameters["omnuh2"] = replace(self.parameters["omnuh2"], default=0.0)

    def check_neutrinos(self, omnuh2: Scalar) -> None:
        """Refuse a mass that the linear theory would ignore."""
        if not self._emulated and np.any(omnuh2):
            raise InputError("eisenstein_hu has no neutrinos; remove omnuh2, or use camb_emulator.")

    def allows(self, params: Mapping[str, Scalar]) -> Scalar:
        """Tell whether each point is in range, and has some cold matter."""
        allowed = densities(params).omch2 > 0
        for name, parameter in self.parameters.items():
            if name in params:
                allowed = allowed & (params[name] >= parameter.valid[0])
        return allowed

    def is_fast(self, params: Mapping[str, Scalar]) -> Scalar:
        """Tell whether each point is spared a call of CAMB."""
        return is_validated(densities(params)) | (not self._emulated)

    def matter(self, params: Mapping[str, Scalar], n_z: int, precision: str = "double") -> Matter:
        """Return the matter field, with spectra at the first ``n_z`` redshift nodes."""
        point, dtype = densities(params), PRECISIONS[precision]
        if self._emulated:
            linear = camb_theory(point, n_z, dtype)
        else:
            linear = eisenstein_hu_theory(point.omegam, point.omegab, point.H0 / 100, n_z, dtype)
        return evolve(linear, params["ns"], **{n: params[n] for n in AMPLITUDES if n in params})

    def nearest_matter(self, params: Mapping[str, Scalar]) -> Matter:
        """Return today's matter at the closest emulated point, for values of any kind."""
        near = nearest_validated(densities(params))
        near = near._replace(omnuh2=near.omnuh2 * self._emulated)
        amplitude = {name: abs(params[name]) for name in AMPLITUDES if name in params}
        return self.matter({**params, **near._asdict(), **amplitude}, 1)


def derived(matter: Matter, omegam: Scalar) -> dict[str, Scalar]:
    """Return both amplitudes, and S8."""
    s8 = matter.sigma8 * (abs(omegam) / 0.3) ** 0.5
    return {"As": matter.As, "sigma8": matter.sigma8, "S8": s8}
