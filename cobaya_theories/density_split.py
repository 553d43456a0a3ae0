"""The theory of counts and lensing in cells."""

from collections.abc import Mapping
from typing import Any

from cobaya.theory import HelperTheory

from cobaya_theories.stages import CosmologyStage, LastStage, Stage, Survey
from lensplit.arrays import Array
from lensplit.errors import OutOfRangeError


class _Moments(CosmologyStage):
    _product = "density_split_moments"


class _Quantiles(Stage, HelperTheory):
    _product = "density_split_quantiles"
    _upstream = _Moments._product
    _stems = ("b", "alpha0", "alpha1", "dS3", "dz_lens")

    def evaluate(self, survey: Survey, upstream: Any, params: Mapping[str, float]) -> Any:
        values = {stem: survey.value(params, stem) for stem in self._stems}
        if values["b"] <= 0:
            raise OutOfRangeError("the bias must be positive")
        return survey.model.split(upstream, **values)


class DensitySplit(LastStage):
    """Provide ``density_split_signal``: each row before the shear calibration."""

    _product = "density_split_signal"
    _upstream = _Quantiles._product
    _earlier = (_Moments, _Quantiles)
    _stems = ("r", "dz_src", "b_src", "A_IA", "eta_IA")

    def evaluate(self, survey: Survey, upstream: Any, params: Mapping[str, float]) -> Array:
        """Lens the sources, or reject galaxies that avoid the matter."""
        r = survey.value(params, "r")
        if r < 0:
            raise OutOfRangeError("r must not be negative")
        return survey.model.signal(
            upstream,
            dz_src=survey.values(params, "dz_src"),
            b_src=survey.values(params, "b_src"),
            r=r,
            a_ia=survey.value(params, "A_IA"),
            eta_ia=survey.value(params, "eta_IA"),
        )
