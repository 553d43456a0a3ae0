"""What the likelihoods share: loading, parameters, the checks at start-up, and chi-squared."""

import math
import os
from collections.abc import Mapping
from typing import Any

from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError
from threadpoolctl import threadpool_limits

from cobaya_theories.stages import Survey
from lensplit import __version__
from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.formats.fingerprint import fingerprint
from lensplit.formats.vector import DataVector
from lensplit.gaussian import Gaussian, dodelson_schneider_factor, hartlap_factor, resamplings
from likelihoods.nuisance import Nuisance


class GaussianLikelihood(Likelihood):
    """A data vector with a fixed covariance, and the model of its rows.

    ``vector`` holds the rows that pass the cuts. -2 ln L is ``chi2_factor`` times the chi-squared
    of ``gaussian``.
    """

    data_file: str | None
    prefix: str | None
    n_parameters: int | None
    simulated: bool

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

    def build_model(self) -> Any:
        """Return the model of ``vector``."""
        raise NotImplementedError

    def extra_variance(self) -> Array | float:
        """Return what is added to the diagonal of the covariance."""
        return 0.0

    def predict(self, params: Mapping[str, float]) -> Array:
        """Return the model at the point that Cobaya last evaluated, given its input parameters."""
        raise NotImplementedError

    @classmethod
    def get_modified_defaults(cls, defaults: dict[str, Any], input_options: Any = None) -> Any:
        """Add the parameters of the file's bins, and record whether it is simulated."""
        options = defaults | dict(input_options or {})
        vector = cls.outline(options)
        defaults["simulated"] = vector.simulated
        defaults["params"] = {
            name: default
            for nuisance in cls.nuisances(vector)
            for name, default, _ in nuisance.expand(options["prefix"] or "")
        }
        return defaults

    def initialize(self) -> None:
        """Load and check the data, and prepare the model."""
        # The matrices are too small to gain from threads, and ranks would fight over the cores.
        chosen = any(f"{name}_NUM_THREADS" in os.environ for name in ("OPENBLAS", "MKL"))
        self._threads = threadpool_limits(None if chosen else 1, user_api="blas")
        try:
            self.vector = self.load(vars(self))
            self.gaussian = Gaussian(self.vector, self.extra_variance())
            model = self.build_model()
        except InputError as error:
            raise LoggedError(self.log, "%s", error) from None
        self._refuse_changed_data()
        self.mpi_info(
            "Fitting %d rows of %s%s.",
            len(self.vector.rows),
            "SIMULATED data in " if self.vector.simulated else "",
            self.vector.origin,
        )
        if description := self.vector.metadata.get("description"):
            self.mpi_info("%s", description)
        expanded = {n.stem: list(n.expand(self.prefix or "")) for n in self.nuisances(self.vector)}
        self.survey = Survey(model, {stem: [p[0] for p in ps] for stem, ps in expanded.items()})
        self._idle = {name for group in expanded.values() for name, _, used in group if not used}
        # These were only defaults. Kept, they would make every parameter a fast one.
        self.params: dict[str, Any] = {}

    def get_version(self) -> str:
        """Return our version and the data's digest, which Cobaya stores with a chain."""
        return f"{__version__}+{fingerprint(self.vector)}"

    def _refuse_changed_data(self) -> None:
        # On resuming, Cobaya hands back the version that the chain started with.
        started_with = str(self.version or "").partition("+")[2]
        if started_with and started_with != fingerprint(self.vector):
            raise LoggedError(
                self.log,
                "The data in %s has changed since this run began. Restore it, or start again from "
                "the original configuration with another `output` or with --force.",
                self.vector.origin,
            )

    def get_requirements(self) -> dict[str, Any]:
        """Ask the theory for the model of our rows."""
        own = [name for stem in self._own_stems for name in self.survey.names[stem]]
        return {self._product: {"survey": self.survey}} | dict.fromkeys(own)

    def initialize_with_provider(self, provider: Any) -> None:
        """Correct for a covariance estimated from samples, now that the parameters are known."""
        super().initialize_with_provider(provider)
        self.chi2_factor = 1.0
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

    def logp(self, **params: Any) -> float:
        """Return the log-likelihood. Cobaya would take a NaN for a rejection, so one raises."""
        chi2 = self.gaussian.chi2(self.predict(params))
        if not math.isfinite(chi2):
            raise LoggedError(self.log, "The model is not finite at this point.")
        return -0.5 * self.chi2_factor * chi2

    def close(self, *args: Any) -> None:
        """Give the linear algebra its threads back."""
        self._threads.restore_original_limits()
