"""The theory of the two-point functions."""

from collections.abc import Mapping
from typing import Any

from cobaya_theories.stages import CosmologyStage, LastStage, Survey
from lensplit.arrays import Array


class _Power(CosmologyStage):
    _product = "two_point_power"


class Limber(LastStage):
    """Provide ``two_point_terms``: each row as a polynomial in A_IA, at b = 1 and m = 0."""

    _product = "two_point_terms"
    _upstream = _Power._product
    _earlier = (_Power,)
    _stems = ("dz_lens", "dz_src", "eta_IA")

    def evaluate(self, survey: Survey, upstream: Any, params: Mapping[str, float]) -> Array:
        """Project the power spectrum."""
        dz = survey.values(params, "dz_lens") + survey.values(params, "dz_src")
        return survey.model.terms(upstream, dz, survey.value(params, "eta_IA"))
