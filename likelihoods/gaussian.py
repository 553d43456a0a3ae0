"""What the likelihoods share: loading, the checks at start-up, and chi-squared."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cobaya.likelihood import Likelihood
from cobaya.likelihoods.base_classes import InstallableLikelihood
from cobaya.log import LoggedError
from threadpoolctl import threadpool_limits

from lensplit import __version__
from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.formats.fingerprint import fingerprint
from lensplit.formats.vector import DataVector
from lensplit.gaussian import Gaussian


class GaussianLikelihood(Likelihood):
    """A data vector with a fixed covariance, and the model of its rows.

    ``vector`` holds the rows that pass the cuts. -2 ln L is ``chi2_factor`` times the chi-squared
    of ``gaussian``.
    """

    data_file: str | None
    # Recorded with each chain, for its tables and plots.
    simulated: bool
    description: str | None

    def prepare(self) -> DataVector:
        """Load the data, prepare the model, and return the rows to fit."""
        raise NotImplementedError

    def blind(self, vector: DataVector) -> DataVector:
        """Return the rows as the fit sees them."""
        return vector

    @contextmanager
    def reporting_mistakes(self) -> Iterator[None]:
        """Report a user's mistake in Cobaya's way."""
        try:
            yield
        except InputError as error:
            raise LoggedError(self.log, "%s", error) from None

    def extra_variance(self) -> Array | float:
        """Return what is added to the diagonal of the covariance."""
        return 0.0

    def predict(self, params: Mapping[str, float]) -> Array:
        """Return the model at the point that Cobaya last evaluated, given its input parameters."""
        raise NotImplementedError

    def initialize(self) -> None:
        """Load and check the data."""
        # The matrices are too small to gain from threads, and ranks would fight over the cores.
        chosen = any(f"{name}_NUM_THREADS" in os.environ for name in ("OPENBLAS", "MKL"))
        self._threads = threadpool_limits(None if chosen else 1, user_api="blas")
        with self.reporting_mistakes():
            vector = self.prepare()
            self._fingerprint = fingerprint(vector)
            self.vector = self.blind(vector)
            self.gaussian = Gaussian(self.vector, self.extra_variance())
        self.chi2_factor = 1.0
        self._refuse_changed_data()
        self.mpi_info(
            "Fitting %d rows of %s%s.",
            len(self.vector.rows),
            "SIMULATED data in " if self.vector.simulated else "",
            self.vector.origin,
        )
        if description := self.vector.metadata.get("description"):
            self.mpi_info("%s", description)

    def get_version(self) -> str:
        """Return our version and the data's digest, which Cobaya stores with a chain."""
        return f"{__version__}+{self._fingerprint}"

    def _refuse_changed_data(self) -> None:
        # On resuming, Cobaya hands back the version that the chain started with.
        started_with = str(self.version or "").partition("+")[2]
        if started_with and started_with != self._fingerprint:
            raise LoggedError(
                self.log,
                "The data in %s has changed since this run began. Restore it, or start again from "
                "the original configuration with another `output` or with --force.",
                self.vector.origin,
            )

    @property
    def log_normalisation(self) -> float:
        """The constant that would make the likelihood a density of the data. ``logp`` omits it."""
        size = len(self.vector.rows)
        return (
            size * math.log(self.chi2_factor / (2 * math.pi)) - self.gaussian.log_determinant
        ) / 2

    def replace_values(self, values: Array) -> None:
        """Fit other values, such as a simulation, from now on. ``vector`` keeps the data."""
        self.gaussian.values = values
        self._states.clear()

    def logp(self, **params: Any) -> float:
        """Return the log-likelihood. Cobaya would take a NaN for a rejection, so one raises."""
        chi2 = self.gaussian.chi2(self.predict(params))
        if not math.isfinite(chi2):
            raise LoggedError(self.log, "The model is not finite at this point.")
        return -0.5 * self.chi2_factor * chi2

    def close(self, *args: Any) -> None:
        """Give the linear algebra its threads back."""
        self._threads.restore_original_limits()


class PublicData(InstallableLikelihood):
    """Public data that ``cobaya-install`` fetches, unless ``data_file`` names a copy."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # The parent's constructor would demand the installed data even of a user who has a file.
        Likelihood.__init__(self, *args, **kwargs)

    @classmethod
    def installed_folder(cls, packages_path: str | None) -> Path:
        """Return where ``cobaya-install`` puts the data."""
        return Path(cls.get_path(str(packages_path or "packages")))

    @classmethod
    def installed_file(cls, packages_path: str | None, name: str) -> Path:
        """Return an installed file, or say how to get it."""
        if (path := cls.installed_folder(packages_path) / name).is_file():
            return path
        raise InputError(
            f"There is no {path}. Get it with `cobaya-install {cls.get_qualified_class_name()} "
            f"--packages-path {packages_path or 'packages'}`, or set `data_file`."
        )
