"""A likelihood of a galaxy survey: its nuisance parameters, and its link to a theory."""

import math
from collections.abc import Mapping
from dataclasses import replace
from textwrap import indent
from typing import Any

from cobaya_theories.defaults import Default, for_component
from cobaya_theories.plausibility import refuse_implausible
from cobaya_theories.stages import Survey
from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.formats.vector import DataVector
from lensplit.gaussian import dodelson_schneider_factor
from lensplit.physics.matter import Matter
from lensplit.physics.redshifts import MAX_SHIFT
from likelihoods.blinding import blind_data, parse_blinding, unshifted
from likelihoods.gaussian import GaussianLikelihood
from likelihoods.nuisance import Nuisance
from likelihoods.offsets import HiddenPrior, hide_parameters
from likelihoods.reweighting import check_reweighting

_PLAIN_CHI2 = "chi2_plain_*"
_UNIVERSAL = ("A_IA", "eta_IA", "dS3")  # the nuisances that two surveys may share


class SurveyLikelihood(GaussianLikelihood):
    """A Gaussian likelihood whose parameters follow the bins of its file."""

    prefix: str | None
    n_parameters: int | None
    blinding: Any
    secret_id: str | None  # recorded with the chain, which then resumes with no other secret
    theta_min: float | None
    theta_max: float | None
    n_mocks: int | None
    blinded_by_survey: bool  # recorded too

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

    def cuts_to_state(self) -> str:
        """Return YAML for the cuts that real data needs, or nothing if they are stated."""
        raise NotImplementedError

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
        defaults["blinded_by_survey"] = vector.blinded_by_survey
        defaults["description"] = vector.metadata.get("description")
        defaults["params"] = {
            name: default
            for nuisance in cls.nuisances(vector)
            for name, default in nuisance.expand(options["prefix"] or "")
        }
        if blinding := parse_blinding(options["blinding"], vector):
            defaults["secret_id"] = blinding.open_secret().identifier
        if not (blinding and blinding.parameters):  # or `chi2` less this would be the hidden prior
            defaults["params"][_PLAIN_CHI2] = Default(derived=True, latex=r"\chi^2_\mathrm{plain}")
        return defaults

    def prepare(self) -> DataVector:
        """Load the rows, and describe them for the theory."""
        vector = self.load(vars(self))
        if (n_mocks := self.n_mocks) is not None:
            if not isinstance(n_mocks, int):
                raise InputError(f"`n_mocks` is {n_mocks!r}; give a whole number.")
            labels = {"covariance": "mocks", "n_mocks": n_mocks}
            vector = replace(vector, metadata=vector.metadata | labels)
        groups = {n.stem: dict(n.expand(self.prefix or "")) for n in self.nuisances(vector)}
        self.survey = Survey(self.build_model(vector), {stem: [*g] for stem, g in groups.items()})
        self.idle_params = {name for g in groups.values() for name in g if g[name].idle}
        self._plain_chi2 = for_component(_PLAIN_CHI2, Default(), self.get_name())
        # These were only defaults. Kept, they would make every parameter a fast one.
        self.params: dict[str, Any] = {}
        return vector

    def blind(self, vector: DataVector) -> DataVector:
        """Apply the hidden factors and shift, if there are any."""
        self._blinding = parse_blinding(self.blinding, vector)
        self._hidden_prior: HiddenPrior | None = None
        self.hidden_shift: tuple[str, Mapping[Any, float]] | None = None
        if self._blinding is None:
            return vector
        self._secret = self._blinding.open_secret(self.secret_id)
        if self._blinding.shift:
            self.hidden_shift = self._secret.identifier, self._blinding.shift
        self.mpi_info("This run is BLIND.")
        return blind_data(vector, self._blinding, self._secret, self.predict_at_reference)

    def get_requirements(self) -> dict[str, Any]:
        """Ask the theory for the model of our rows."""
        own = [name for stem in self._own_stems for name in self.survey.names[stem]]
        return {self._product: {"survey": self.survey}} | dict.fromkeys(own)

    def get_can_provide_params(self) -> list[str]:
        """Offer the chi-squared that tests the fit."""
        return [self._plain_chi2]

    def check_model(self, model: Any) -> None:
        """Finish what needs the parameters of the whole model."""
        super().check_model(model)
        self._refuse_unstated(model.parameterization.constant_params())
        self._refuse_borrowed_parameters(model)
        self._refuse_wide_shifts(model)
        refuse_implausible(model, dict.fromkeys(self.survey.names["m"], "m"))
        if self.hidden_shift and (objection := unshifted(model, self)):
            self.object_to(objection)
        if self._blinding and self._blinding.parameters:
            sigmas = {str(name): sigma for name, sigma in self._blinding.parameters.items()}
            self._hidden_prior = hide_parameters(model, self._secret, sigmas)
        self._correct_for_sampling(model.sampled_dependence)

    def _refuse_unstated(self, constants: Mapping[str, float]) -> None:
        """Ask for what only the user can know of a survey, with the YAML to paste."""
        names = [name for group in self.survey.names.values() for name in group]
        unstated = [name for name in names if math.isnan(constants.get(name, 0))]
        cuts = "" if self.vector.simulated else self.cuts_to_state()
        if not (unstated or cuts):
            return
        wanted = ["scale cuts"] * bool(cuts) + ["a prior or a value for each calibration"] * bool(
            unstated
        )
        message = (
            f"{self.vector.origin} is not simulated, so it needs {', and '.join(wanted)}. "
            "Add this, with your survey's numbers:\n"
        )
        if cuts:
            message += f"likelihood:\n  {self.get_name()}:\n{indent(cuts, '    ')}"
        if unstated:
            prior = "{prior: {dist: norm, loc: 0.0, scale: 0.02}}"
            raise InputError(message + "params:\n" + "".join(f"  {n}: {prior}\n" for n in unstated))
        self.object_to(message)

    def _sampled_of_sample(self, model: Any) -> set[str]:
        """Name the sampled parameters that describe this survey's galaxies alone."""
        names = {
            n for stem, group in self.survey.names.items() if stem not in _UNIVERSAL for n in group
        }
        return (names - self.idle_params) & set(model.prior.params)

    def _refuse_borrowed_parameters(self, model: Any) -> None:
        for name, other in model.likelihood.items():
            if other is self or not isinstance(other, SurveyLikelihood):
                continue
            shared = self._sampled_of_sample(model) & other._sampled_of_sample(model)
            if shared and not self.sample.declared_apart_from(other.sample):
                self.object_to(
                    f"{self.get_name()} and {name} would share {', '.join(sorted(shared))}, which "
                    "describe one sample of galaxies. Give one of them a `prefix`, and its own "
                    f"priors. To share them on purpose, give it `independent_of: [{name}]`."
                )

    @classmethod
    def check_post(cls, chain: Mapping[str, Any], classes: Mapping[tuple[str, str], Any]) -> None:
        """Check the changes that Cobaya's ``post`` is about to make to a stored chain."""
        surveys = {name: kind for (_, name), kind in classes.items() if hasattr(kind, "outline")}
        check_reweighting(chain, surveys)

    def _refuse_wide_shifts(self, model: Any) -> None:
        """Samplers propose far into a prior's tails, where we reject. That must cut nothing off."""
        pdfs = dict(zip(model.prior.params, model.prior.pdf, strict=True))
        constants = model.parameterization.constant_params()
        for name in (*self.survey.names["dz_lens"], *self.survey.names["dz_src"]):
            reach = pdfs[name].interval(1 - 1e-4) if name in pdfs else [constants.get(name, 0)]
            if max(map(abs, reach)) > MAX_SHIFT:
                raise InputError(
                    f"{name} reaches past +-{MAX_SHIFT}, the largest shift; narrow it."
                )

    def _correct_for_sampling(self, dependence: Mapping[str, Any]) -> None:
        count = self.n_parameters
        if count is not None and not (isinstance(count, int) and count >= 0):
            raise InputError(f"`n_parameters` is {count!r}; give a whole number, 0 or more.")
        if (n_mocks := self.gaussian.n_mocks) is None:
            if count is not None:
                self.object_to(
                    f"`n_parameters` has no effect, since {self.vector.origin} does not say that "
                    "its covariance is from mocks; remove it, or add `n_mocks`."
                )
            return
        if count is None:
            count = len(
                {name for name, users in dependence.items() if self in users} - self.idle_params
            )
        scatter = dodelson_schneider_factor(n_mocks, len(self.vector.rows), count)
        self.chi2_factor = self.gaussian.hartlap * scatter
        self.mpi_info(
            "Hartlap factor %.4f; Dodelson-Schneider factor %.4f for %d parameters.",
            *(self.gaussian.hartlap, scatter, count),
        )

    def theory_result(self) -> Array:
        """Return what the theory computed for our rows."""
        return self.provider.get_result(self._product)[self.survey]

    def logp(self, _derived: dict[str, float] | None = None, **params: Any) -> float:
        """Return the log-likelihood, with the priors of any parameters that are blind."""
        hidden = self._hidden_prior.logp(self.provider.params) if self._hidden_prior else 0.0
        chi2 = self.chi2(params)
        if _derived is not None and self.output_params:
            _derived[self._plain_chi2] = self.gaussian.hartlap * chi2
        return hidden - 0.5 * self.chi2_factor * chi2
