"""A likelihood of a galaxy survey: its nuisance parameters, and its link to a theory."""

from collections.abc import Mapping
from typing import Any

from cobaya_theories.stages import Survey
from lensplit.arrays import Array
from lensplit.formats.vector import DataVector
from lensplit.gaussian import dodelson_schneider_factor, hartlap_factor, resamplings
from likelihoods.gaussian import GaussianLikelihood
from likelihoods.nuisance import Nuisance


class SurveyLikelihood(GaussianLikelihood):
    """A Gaussian likelihood whose parameters follow the bins of its file."""

    prefix: str | None
    n_parameters: int | None

    _product: str  # what the theory provides
    _own_stems: tuple[str, ...]  # the parameters that only rescale it

    @classmethod
    def load(cls, options: Mapping[str, Any]) -> DataVector:
        """Return the rows that the options select."""
        raise NotImplementedError

    @classmethod
    def nuisances(cls, vector: DataVector) -> list[Nuisance]:
        """List the parameters of these rows."""
        raise NotImplementedError

    @classmethod
    def outline(cls, options: Mapping[str, Any]) -> DataVector:
        """Return a vector with the same bins as ``load``, before Cobaya knows its packages path."""
        return cls.load(options)

    def build_model(self, vector: DataVector) -> Any:
        """Return the model of these rows."""
        raise NotImplementedError

    @classmethod
    def get_modified_defaults(cls, defaults: dict[str, Any], input_options: Any = None) -> Any:
        """Add the parameters of the file's bins, and record what kind of data it holds."""
        options = defaults | dict(input_options or {})
        vector = cls.outline(options)
        defaults["simulated"] = vector.simulated
        defaults["description"] = vector.metadata.get("description")
        defaults["params"] = {
            name: default
            for nuisance in cls.nuisances(vector)
            for name, default, _ in nuisance.expand(options["prefix"] or "")
        }
        return defaults

    def prepare(self) -> DataVector:
        """Load the rows, and describe them for the theory."""
        vector = self.load(vars(self))
        expanded = {n.stem: list(n.expand(self.prefix or "")) for n in self.nuisances(vector)}
        names = {stem: [name for name, _, _ in group] for stem, group in expanded.items()}
        self.survey = Survey(self.build_model(vector), names)
        self._idle = {name for group in expanded.values() for name, _, used in group if not used}
        # These were only defaults. Kept, they would make every parameter a fast one.
        self.params: dict[str, Any] = {}
        return vector

    def get_requirements(self) -> dict[str, Any]:
        """Ask the theory for the model of our rows."""
        own = [name for stem in self._own_stems for name in self.survey.names[stem]]
        return {self._product: {"survey": self.survey}} | dict.fromkeys(own)

    def initialize_with_provider(self, provider: Any) -> None:
        """Correct for a covariance estimated from samples, now that the parameters are known."""
        super().initialize_with_provider(provider)
        if (n_mocks := resamplings(self.vector)) is None:
            return
        dependence = provider.model.sampled_dependence
        free = [name for name, users in dependence.items() if self in users]
        count = len(set(free) - self._idle) if self.n_parameters is None else self.n_parameters
        hartlap = hartlap_factor(n_mocks, len(self.vector.rows))
        scatter = dodelson_schneider_factor(n_mocks, len(self.vector.rows), count)
        self.chi2_factor = hartlap * scatter
        self.mpi_info(
            "Hartlap factor %.4f; Dodelson-Schneider factor %.4f for %d parameters.",
            *(hartlap, scatter, count),
        )

    def theory_result(self) -> Array:
        """Return what the theory computed for our rows."""
        return self.provider.get_result(self._product)[self.survey]
