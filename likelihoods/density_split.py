"""The likelihood of counts and lensing in cells."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.formats.cuts import select_density_split, split_settings
from lensplit.formats.vector import DataVector
from lensplit.physics.background import Z_NODES, comoving_distance, hubble_without_radiation
from lensplit.physics.density_split import DensitySplitModel
from lensplit.physics.matter import Matter
from likelihoods import data_files
from likelihoods.nuisance import Nuisance, calibration, fixed, flat, source_nuisances
from likelihoods.survey import SurveyLikelihood

_CUTS = ("statistics", "theta_min", "theta_max", "quantiles", "source_bins")
# Below this radius [Mpc/h], gravity makes the skewness larger than the model's: 17% at 2.8 Mpc/h.
_LEAST_APERTURE = 3.5


class DensitySplit(SurveyLikelihood):
    """Gruen et al. (2018), section V. The count model is chosen by which parameters are free."""

    count_floor: float

    _product = "density_split_signal"
    _own_stems = ("m",)

    @classmethod
    def load(cls, options: Mapping[str, Any]) -> DataVector:
        """Read the file and apply the cuts."""
        vector = data_files.load(options["data_file"], options)
        return select_density_split(vector, **{name: options[name] for name in _CUTS})

    @classmethod
    def nuisances(cls, vector: DataVector) -> list[Nuisance]:
        """Default to the b model, with no source clustering or alignments."""
        count = len(vector.sources)
        used = {row.bins[1] for row in vector.rows if row.statistic == "split_shear"}
        lensed = (1,) if used else ()
        return [
            Nuisance("b", "b", flat(0.8, 2.5, 1.55, 0.02)),
            Nuisance("r", "r", fixed(1.0), used=lensed, idle=1.0),
            Nuisance("alpha0", r"\alpha_0", fixed(1.0)),
            Nuisance("alpha1", r"\alpha_1", fixed(0.0)),
            Nuisance("dS3", r"\Delta S_3/S_3", fixed(0.0)),
            calibration(vector, "dz_lens", r"\Delta z_\mathrm{l}", None, (1,)),
            *source_nuisances(vector, used),
            Nuisance("b_src", r"b_\mathrm{s}^{#}", fixed(0.0), count, used),
            Nuisance("A_IA", r"A_\mathrm{IA}", fixed(0.0), used=lensed),
            Nuisance("eta_IA", r"\eta_\mathrm{IA}", fixed(0.0), used=lensed),
        ]

    def cuts_to_state(self) -> str:
        """Suggest the paper's cut, unless one is stated or only counts are fitted."""
        stated = (self.theta_min, self.theta_max) != (None, None)
        if stated or "split_shear" not in self.vector.statistics:
            return ""
        return f"theta_min: {split_settings(self.vector)[0]:g}  # arcmin: the aperture radius\n"

    def check_model(self, model: Any) -> None:
        """Refuse an aperture too small for the model's skewness, unless that is free."""
        super().check_model(model)
        aperture, (z, nz) = split_settings(self.vector)[0], self.vector.lenses[0]
        mean_z = np.trapezoid(z * nz, z) / np.trapezoid(nz, z)
        distances = comoving_distance(hubble_without_radiation(Z_NODES, omegam=0.3, h=1.0))
        radius = np.radians(aperture / 60) * np.interp(mean_z, Z_NODES, distances)
        (skewness,) = self.survey.names["dS3"]
        if radius < _LEAST_APERTURE and skewness in model.parameterization.constant_params():
            self.object_to(
                f"The aperture of {self.vector.origin}, {aperture:g}', is {radius:.1f} Mpc/h at "
                f"its tracers' mean redshift, and the model holds from {_LEAST_APERTURE}. Measure "
                f"with a wider one, or add {skewness}: {{prior: {{min: -1, max: 2}}}}."
            )

    def build_model(self, vector: DataVector) -> DensitySplitModel:
        """Return the model of the rows kept."""
        return DensitySplitModel(vector)

    def predict_at_reference(self, matter: Matter) -> Array:
        """Return the b model at b = 1.55."""
        model, zeros = self.survey.model, [0.0] * len(self.survey.names["m"])
        return model.signal(model.split(model.cosmology(matter), 1.55), dz_src=zeros, b_src=zeros)

    def extra_variance(self) -> Array:
        """Put a floor under the errors of the counts."""
        if not isinstance(self.count_floor, int | float) or not self.count_floor >= 0:
            raise InputError(f"`count_floor` is {self.count_floor!r}; give a number, 0 or more.")
        is_count = [row.statistic == "split_counts" for row in self.vector.rows]
        return self.count_floor**2 * np.array(is_count)

    def predict(self, params: Mapping[str, float]) -> Array:
        """Apply the shear calibration."""
        return self.survey.model.calibrate(self.theory_result(), self.survey.values(params, "m"))
