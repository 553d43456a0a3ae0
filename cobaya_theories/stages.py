"""A model as a chain of Cobaya components, so that a step recomputes only the stages it changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cobaya.log import LoggedError
from cobaya.theory import HelperTheory, Theory

from cobaya_theories.halofit import Halofit
from cobaya_theories.matter_source import fetch_matter, matter_requirements, require_flat_space
from lensplit import __version__
from lensplit.errors import OutOfRangeError


@dataclass(frozen=True, eq=False)
class Survey:
    """What a likelihood asks of its theory: a model of its rows, and its names for parameters.

    ``names`` maps the stem of a parameter, such as ``dz_src``, to its full name in each bin.
    """

    model: Any
    names: Mapping[str, Sequence[str]]

    def values(self, params: Mapping[str, float], stem: str) -> list[float]:
        """Return a parameter's value in each bin."""
        return [params[name] for name in self.names[stem]]

    def value(self, params: Mapping[str, float], stem: str) -> float:
        """Return the value of a parameter that has no bins."""
        return params[self.names[stem][0]]


class Stage(Theory):
    """One stage of the model of every survey that asks for it.

    Subclasses name their product, the product that they start from and the parameters that they
    add, and define ``evaluate``.
    """

    _product: str
    _upstream: str
    _stems: tuple[str, ...] = ()

    def initialize(self) -> None:
        """Start with no survey: the likelihoods bring them."""
        self._surveys: list[Survey] = []

    def get_can_provide(self) -> list[str]:
        """Name the product, a mapping from each survey to this stage's result."""
        return [self._product]

    def must_provide(self, **requirements: Any) -> dict[str, Any]:
        """Take on a survey, and its parameters of this stage."""
        super().must_provide(**requirements)
        survey = requirements[self._product]["survey"]
        self._surveys.append(survey)
        names = [name for stem in self._stems for name in survey.names[stem]]
        # Cobaya has dealt out the parameters by now, but builds its speed blocks later.
        self.input_params: list[str] = list(dict.fromkeys([*self.input_params, *names]))
        return dict.fromkeys(names) | self.needs(survey)

    def needs(self, survey: Survey) -> dict[str, Any]:
        """Return the requirements of this stage for one survey."""
        return {self._upstream: {"survey": survey}}

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **params: float) -> bool:
        """Evaluate every survey, or reject a point at which a model is not defined."""
        upstream = self.upstream()
        try:
            state[self._product] = {s: self.evaluate(s, upstream[s], params) for s in self._surveys}
        except OutOfRangeError:
            return False
        return True

    def upstream(self) -> Mapping[Survey, Any]:
        """Return each survey's result of the previous stage."""
        return self.provider.get_result(self._upstream)

    def evaluate(self, survey: Survey, upstream: Any, params: Mapping[str, float]) -> Any:
        """Return this stage's result for one survey."""
        raise NotImplementedError


class CosmologyStage(Stage, HelperTheory):
    """The first stage, which no nuisance parameter reaches."""

    k_max: float

    def needs(self, survey: Survey) -> dict[str, Any]:
        """Require the matter field as deep as the survey."""
        return matter_requirements(survey.model.n_table_rows, self.k_max)

    def initialize_with_provider(self, provider: Any) -> None:
        """Check the cosmological model."""
        super().initialize_with_provider(provider)
        if self._surveys:
            require_flat_space(provider, self.log)

    def upstream(self) -> Mapping[Survey, Any]:
        """Give each survey the matter field."""
        return {s: fetch_matter(self.provider, s.model.n_table_rows) for s in self._surveys}

    def evaluate(self, survey: Survey, upstream: Any, params: Mapping[str, float]) -> Any:
        """Put the matter field on the survey's grids."""
        return survey.model.cosmology(upstream)


class LastStage(Stage):
    """The stage that users name. It brings the earlier ones along."""

    k_max: float
    _earlier: tuple[type[Stage], ...]

    def get_version(self) -> str:
        """Return the version of lensplit."""
        return __version__

    def initialize(self) -> None:
        """Check the options."""
        super().initialize()
        if not (isinstance(self.k_max, int | float) and 0.1 <= self.k_max <= 1000):
            raise LoggedError(self.log, "`k_max` is %r; give 0.1 to 1000 [1/Mpc].", self.k_max)

    def initialize_with_provider(self, provider: Any) -> None:
        """Refuse an option that would have no effect."""
        super().initialize_with_provider(provider)
        on_halofit = isinstance(provider.requirement_providers.get("Pk_grid"), Halofit)
        if on_halofit and self.k_max != self.get_defaults()["k_max"] and not self.version:
            raise LoggedError(self.log, "`k_max` has no effect on Halofit's tables; remove it.")

    def get_helper_theories(self) -> dict[str, Theory]:
        """Create the earlier stages."""
        options = {"k_max": self.k_max, "stop_at_error": self.stop_at_error, "speed": self.speed}
        return {
            stage._product: stage(options, stage._product, timing=self.timer, standalone=False)
            for stage in self._earlier
        }
