"""The likelihood of Planck's lensing band powers."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.likelihoods.base_classes import CMBlikes
from cobaya.likelihoods.planck_2018_lensing import CMBMarged

from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.model.batches import Point
from lensplit.physics.limber import CmbConvergence
from lensplit.physics.matter import Matter
from lensplit.vector.data import DataVector
from lensplit.vector.rows import Row
from likelihoods.gaussian import GaussianLikelihood, PublicData
from likelihoods.independence import BAND_POWERS

_2018 = "lensing/2018/smicadx12_Dec5_ftl_mv2_ndclpp_p_teb_consext8_CMBmarged.dataset"
_2015 = "smica_g30_ftl_full_pp.dataset"


@cache
def fixed_cmb_spectra(ell_max: int) -> dict[str, Array]:
    """Return lensed l (l + 1) C_l/2 pi [uK^2] from l = 0, at Planck's best fit."""
    import camb

    params = camb.set_params(
        ombh2=0.02237, omch2=0.12, H0=67.36, As=2.1e-9, ns=0.9649, tau=0.0544, lmax=ell_max
    )
    tt, ee, _, te = camb.get_results(params).get_lensed_scalar_cls(ell_max, CMB_unit="muK").T
    return {"tt": tt, "ee": ee, "te": te, "et": te}


class PlanckLensing(GaussianLikelihood, PublicData):
    """Band powers that are linear in the lensing spectrum, so that a step is one product."""

    install_options = CMBMarged.install_options

    release: int

    @classmethod
    def get_modified_defaults(cls, defaults: dict[str, Any], input_options: Any = None) -> Any:
        """Record which band powers are fitted."""
        given = dict(input_options or {})
        known = {"2018": Path(_2018).name, "2015": _2015}
        name = Path(given.get("data_file") or "").name
        stated = given.get("release")
        other = stated and name in known.values() and name != known.get(str(stated))
        if other and not given.get("version"):  # a stored run holds the default `release`
            raise InputError(f"`release` is {stated}, and {name} is not of it; remove `release`.")
        return defaults | {"description": _description(defaults | given)}

    def _path(self) -> Path:
        if self.data_file:
            if not (path := Path(self.data_file).expanduser().absolute()).is_file():
                raise InputError(f"There is no data file {path}; check `data_file`.")
            return path
        if str(self.release) == "2018":
            return self.installed_file(self.packages_path, _2018)
        if str(self.release) != "2015":
            raise InputError(f"`release` is {self.release!r}; choose 2015 or 2018.")
        folder = self.installed_folder(self.packages_path)
        found = sorted(folder.glob(f"lensing/**/{_2015}"))
        return found[0] if found else self.installed_file(self.packages_path, f"lensing/{_2015}")

    def prepare(self) -> DataVector:
        """Read the files with Cobaya's reader, and fold its steps into a matrix and an offset."""
        path = self._path()
        try:
            reader = CMBlikes({"dataset_file": str(path)})
        except (OSError, ValueError, KeyError, IndexError) as error:
            raise InputError(f"{path} is not a whole CMBlikes dataset ({error}).") from error
        if reader.used_map_order != ["P"] or reader.like_approx != "gaussian" or not reader.binned:
            raise InputError(
                f"{path} holds {reader.used_map_order}, not lensing band powers alone."
            )
        self._ell_max = reader.pcl_lmax
        # With no lensing, what remains is the correction for the CMB spectra and the fiducial.
        reader.get_theory_map_cls(
            fixed_cmb_spectra(self._ell_max) if reader.nmaps_required > 1 else {}
        )
        self._offset = reader.get_binned_map_cls(reader.map_cls)[:, 0]
        self._windows = np.zeros((len(self._offset), self._ell_max + 1))
        for windows in filter(None, (reader.bins, reader.linear_correction)):
            lensing = (windows.cols_in == reader.nmaps_required - 1).all(axis=0)
            self._windows[:, reader.pcl_lmin :] += windows.binning_matrix[lensing].sum(axis=0)
        self._convergence = CmbConvergence(np.arange(2, self._ell_max + 1))
        bands = reader.bins.binning_matrix[0]
        return DataVector(
            rows=tuple(Row("band power", (n + 1,)) for n in range(len(self._offset))),
            values=reader.bandpowers[0],
            covariance=reader.cov,
            metadata={"description": _description(vars(self)), "sky": BAND_POWERS},
            extras={
                "ell": bands @ np.arange(reader.pcl_lmin, self._ell_max + 1) / bands.sum(axis=1)
            },
            origin=str(path),
        )

    def get_requirements(self) -> dict[str, Any]:
        """Ask for the lensing spectrum alone."""
        return {"Cl": {"pp": self._ell_max}}

    def predict(self, params: Mapping[str, float]) -> Array:
        """Return the band powers of [L (L + 1)]^2 C_L/2 pi."""
        spectrum = self.provider.get_Cl(ell_factor=True)["pp"]
        return self._windows @ spectrum[: self._ell_max + 1] + self._offset

    def predict_from(self, matter: Matter, params: Point) -> Array:
        """Return the same from the matter field, for a batch."""
        return 2 / np.pi * self._convergence(matter) @ self._windows[:, 2:].T + self._offset


def _description(options: Mapping[str, Any]) -> str:
    source = Path(options["data_file"]).stem if options["data_file"] else options["release"]
    return f"Planck lensing band powers: {source}."
