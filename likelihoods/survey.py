"""A likelihood of a galaxy survey: its nuisance parameters, and its link to a theory."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cobaya.log import LoggedError

from cobaya_theories.stages import Survey
from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.formats.vector import DataVector
from lensplit.gaussian import dodelson_schneider_factor, hartlap_factor, resamplings
from lensplit.physics.matter import Matter
from lensplit.physics.redshifts import MAX_SHIFT
from likelihoods.blinding import blind_data, parse_blinding
from likelihoods.gaussian import GaussianLikelihood
from likelihoods.nuisance import Nuisance
from likelihoods.offsets import HiddenPrior, hide_parameters


class SurveyLikelihood(GaussianLikelihood):
    """A Gaussian likelihood whose parameters follow the bins of its file."""

    prefix: str | None
    n_parameters: int | None
    blinding: Any
    secret_id: str | None  # recorded with the chain, which then resumes with no other secret
    # These have no entry among the defaults: Cobaya resumes no chain whose defaults lack one.
    theta_unit: str | None
    lens_nz: Any
    source_nz: Any
    n_mocks: int | None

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

    def predict_at_reference(self, matter: Matter) -> Array:
        """Return the model for a typical bias, with no other nuisance."""
        raise NotImplementedError

    @classmethod
    def get_modified_defaults(cls, defaults: dict[str, Any], input_options: Any = None) -> Any:
        """Add the parameters of the file's bins, and record what kind of data it holds."""
        options = defaults | dict(input_options or {})
        vector = cls.outline(options)
        defaults["simulated"] = vector.simulated
        defaults["description"] = vector.metadata.get("description")
        if blinding := parse_blinding(options["blinding"], vector):
            defaults["secret_id"] = blinding.open_secret().identifier
        defaults["params"] = {
            name: default
            for nuisance in cls.nuisances(vector)
            for name, default, _ in nuisance.expand(options["prefix"] or "")
        }
        return defaults

    def prepare(self) -> DataVector:
        """Load the rows, and describe them for the theory."""
        vector = self.load(vars(self))
        if (n_mocks := getattr(self, "n_mocks", None)) is not None:
            if not isinstance(n_mocks, int):
                raise InputError(f"`n_mocks` is {n_mocks!r}; give a whole number.")
            labels = {"covariance": "mocks", "n_mocks": n_mocks}
            vector = replace(vector, metadata=vector.metadata | labels)
        expanded = {n.stem: list(n.expand(self.prefix or "")) for n in self.nuisances(vector)}
        names = {stem: [name for name, _, _ in group] for stem, group in expanded.items()}
        self.survey = Survey(self.build_model(vector), names)
        self.idle_params = {
            name for group in expanded.values() for name, _, used in group if not used
        }
        # These were only defaults. Kept, they would make every parameter a fast one.
        self.params: dict[str, Any] = {}
        return vector

    def blind(self, vector: DataVector) -> DataVector:
        """Apply the hidden factors and shift, if there are any."""
        self._blinding = parse_blinding(self.blinding, vector)
        self._hidden_prior: HiddenPrior | None = None
        if self._blinding is None:
            return vector
        if self._blinding.open_secret().identifier != self.secret_id:
            raise InputError(f"{self._blinding.secret} is not the secret that this run began with.")
        self.mpi_info("This run is BLIND.")
        return blind_data(vector, self._blinding, self.predict_at_reference)

    def get_requirements(self) -> dict[str, Any]:
        """Ask the theory for the model of our rows."""
        own = [name for stem in self._own_stems for name in self.survey.names[stem]]
        return {self._product: {"survey": self.survey}} | dict.fromkeys(own)

    def initialize_with_provider(self, provider: Any) -> None:
        """Finish what needs the parameters of the whole model."""
        super().initialize_with_provider(provider)
        if self._blinding and self._blinding.parameters:
            with self.reporting_mistakes():
                self._hidden_prior = hide_parameters(
                    provider.model,
                    self._blinding.open_secret(),
                    dict(self._blinding.parameters.items()),
                )
        self._refuse_wide_shifts(provider.model)
        self._correct_for_sampling(provider.model.sampled_dependence)

    def _refuse_wide_shifts(self, model: Any) -> None:
        """Samplers propose far into a prior's tails, where we reject. That must cut nothing off."""
        pdfs = dict(zip(model.prior.params, model.prior.pdf, strict=True))
        constants = model.parameterization.constant_params()
        for name in (*self.survey.names["dz_lens"], *self.survey.names["dz_src"]):
            reach = pdfs[name].interval(1 - 1e-4) if name in pdfs else [constants.get(name, 0)]
            if max(map(abs, reach)) > MAX_SHIFT:
                raise LoggedError(
                    self.log, "%s reaches past +-%g, the largest shift; narrow it.", name, MAX_SHIFT
                )

    def _correct_for_sampling(self, dependence: Mapping[str, Any]) -> None:
        if (n_mocks := resamplings(self.vector)) is None:
            return
        free = [name for name, users in dependence.items() if self in users]
        count = (
            len(set(free) - self.idle_params) if self.n_parameters is None else self.n_parameters
        )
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

    def logp(self, **params: Any) -> float:
        """Return the log-likelihood, with the priors of any parameters that are blind."""
        hidden = self._hidden_prior.logp(self.provider.params) if self._hidden_prior else 0.0
        return super().logp(**params) + hidden
