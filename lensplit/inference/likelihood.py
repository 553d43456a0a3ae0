"""A data vector against its model."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from lensplit.arrays import Array, Scalar
from lensplit.errors import InputError
from lensplit.inference.fitting import peak
from lensplit.inference.gaussian import COUNT_FLOOR, Gaussian, floor_variance
from lensplit.inference.transport import Samples, Target, hints, sample
from lensplit.model.batches import Point, in_chunks
from lensplit.model.model import Model
from lensplit.vector.cuts import select_density_split, select_two_point
from lensplit.vector.data import DataVector

type Priors = Mapping[str, tuple[float, float]]  # the mean and sigma of each Gaussian prior


class Likelihood:
    """The Gaussian likelihood of the rows of ``data`` that pass the cuts, which become ``data``.

    The keywords are the options of the Cobaya likelihoods, with the same defaults.
    """

    def __init__(
        self,
        data: DataVector,
        model: Model,
        *,
        count_floor: float = COUNT_FLOOR,
        blinding: bool | None = None,
        **cuts: Any,
    ) -> None:
        if blinding or (blinding is None and data.is_unpublished):
            raise InputError(
                f"A Likelihood is never blind. Fit {data.origin} blind with Cobaya, or say that it "
                "is open with blinding=False."
            )
        probes = {row.kind.probe for row in data.rows}
        if len(probes) > 1:
            raise InputError(f"{data.origin} holds {sorted(probes)}; `take` the rows of one.")
        select = select_two_point if "two_point" in probes else select_density_split
        self.data, self.model = select(data, **cuts), model
        place = {row: index for index, row in enumerate(model.data.rows)}
        if absent := [row for row in self.data.rows if row not in place]:
            raise InputError(f"The model lacks the row {absent[0]}; make it from the same data.")
        self._rows = np.array([place[row] for row in self.data.rows])
        self.gaussian = Gaussian(self.data, floor_variance(self.data, count_floor))

    def _whitened(self, point: Point) -> Array:
        matter = self.model.cosmology.matter(point, self.model.n_table_rows, self.model.precision)
        prediction = self.model.predict_from(matter, point)[..., self._rows]
        return self.gaussian.whiten(self.gaussian.values - prediction)

    def _residuals(self, point: Point, names: Sequence[str], table: Array) -> Array:
        """Return rows whose squares sum to -2 ln L, which are NaN at a point that is rejected."""
        batch = self.model.moved(point, names, table)
        rows = np.full((len(table), len(self._rows)), np.nan)
        if (allowed := self.model.allows(batch)).any():
            valid = {name: values[allowed] for name, values in batch.items()}
            rows[allowed] = in_chunks(self._whitened, valid, self.model.chunk)
        return rows * self.gaussian.factor(len(names)) ** 0.5

    def chi2(self, params: Point) -> Scalar:
        """Return chi-squared, with Hartlap's factor if the covariance is from mocks."""
        point = self.model.complete(params)
        return self.gaussian.hartlap * in_chunks(
            lambda part: np.sum(self._whitened(part) ** 2, axis=-1), point, self.model.chunk
        )

    def best_fit(
        self, params: Point, names: Sequence[str], priors: Priors | None = None
    ) -> dict[str, float]:
        """Return ``params`` with those of ``names`` moved to the peak of the posterior."""
        point = self.model.one_point(params, names)
        means, precision = _gaussian_priors(priors, names)

        def residuals(table: Array) -> Array:
            return np.hstack(
                [self._residuals(point, names, table), (table - means) * precision**0.5]
            )

        declared = [self.model.parameters[name] for name in names]
        start, scales = np.array([(point[p.name], 10 * p.step) for p in declared]).T
        best = peak(residuals, start, scales, np.array([p.valid for p in declared]))
        return point | dict(zip(names, best.tolist(), strict=True))

    def sample(
        self,
        params: Point,
        priors: Mapping[str, Any],
        *,
        n_eff: float = 4000,
        seed: int | None = None,
    ) -> Samples:
        """Sample the parameters in ``priors``, SciPy's frozen laws, with the rest fixed."""
        names, laws = list(priors), list(priors.values())
        point = self.model.one_point({**params, **{n: priors[n].median() for n in names}}, names)
        residuals = partial(self._residuals, point, names)

        def log_likelihood(table: Array) -> Array:
            return np.nan_to_num(
                -0.5 * np.sum(residuals(table) ** 2, axis=1), nan=-np.inf, neginf=-np.inf
            )[:, None]

        known = hints([self.model.parameters[name] for name in names], laws)
        target = Target(laws, log_likelihood, residuals, **known)
        return sample(target, np.random.default_rng(seed), n_eff, max(400_000, int(100 * n_eff)))

    def fisher(self, params: Point, names: Sequence[str], priors: Priors | None = None) -> Array:
        """Return the Fisher matrix of ``names``, whose inverse is their covariance."""
        slopes = self.gaussian.whiten(self.model.jacobian(params, names)[self._rows].T)
        data = self.gaussian.factor(len(names)) * slopes @ slopes.T
        return data + np.diag(_gaussian_priors(priors, names)[1])


def _gaussian_priors(priors: Priors | None, names: Sequence[str]) -> tuple[Array, Array]:
    """Return the mean and the precision of each parameter, which is 0 if it has no prior."""
    priors = priors or {}
    if wrong := [name for name, (_, sigma) in priors.items() if name not in names or not sigma > 0]:
        raise InputError(f"`priors` has {wrong}; give (mean, sigma > 0), for names that vary.")
    means, sigmas = np.transpose([priors.get(name, (0, np.inf)) for name in names])
    return means, sigmas**-2.0
