"""The tests of Gruen et al. (2018), Appendix D, on a file whose covariance is from mocks."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
from scipy.optimize import least_squares
from scipy.stats import gaussian_kde, multivariate_t
from threadpoolctl import threadpool_limits

from cobaya_tools import models
from covariance.split.estimate import validate
from covariance.split.settings import MockParameters
from lensplit.arrays import Array
from lensplit.formats.reader import read_vector
from lensplit.model.model import nuisances_of
from lensplit.vector.cuts import select_density_split

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
TRUTH = {"omegam": 0.286, "sigma8": 0.82, "b": 1.54, "alpha0": 1.0, "alpha1": 0.0}
N_LOGARITHMIC = 3  # the degeneracies of the first three are power laws


@click.group(help=__doc__)
def main() -> None:
    """Use one thread."""
    threadpool_limits(1)


@main.command()
@click.argument("file", type=FILE)
def chi2(file: Path) -> None:
    """Compare the mean of the mocks, and the mocks kept back, with the model."""
    vector = read_vector(file)
    print(f"With the likelihood's floor on the counts. {validate(vector)}")
    print(f"Without it. {validate(vector, 0)}")
    mean, model = vector.extras["mock_mean"], vector.extras["mock_model"]
    fitted = np.array([row in select_density_split(vector).rows for row in vector.rows])
    shear = fitted & [row.statistic == "split_shear" for row in vector.rows]
    assert vector.covariance is not None
    precision = np.linalg.inv(vector.covariance[np.ix_(shear, shear)])
    scatter = np.sum(precision * vector.extras["mock_cosmic_covariance"][np.ix_(shear, shear)])
    n_mocks = vector.metadata["n_mocks"] + len(vector.extras["mocks_kept_back"])
    print(f"The scatter of the mean shear accounts for {scatter / n_mocks:.2f}.")
    print(
        "Counts, mocks less model:", (mean - model)[[not row.theta for row in vector.rows]].round(5)
    )
    for quantile in sorted({row.quantile for row in select_density_split(vector).rows}):
        rows = np.array([row.quantile == quantile and 0 < row.theta < 100 for row in vector.rows])
        ratio = mean[rows] / model[rows]
        print(f"Shear below 100', quantile {quantile}: {ratio.min():.3f} to {ratio.max():.3f}")


@main.command()
@click.argument("file", type=FILE)
def jackknife(file: Path) -> None:
    """Compare the jackknife errors of a measured file with those of its mocks."""
    vector = read_vector(file)
    assert vector.covariance is not None
    ratio = np.sqrt(np.diag(vector.extras["jackknife_covariance"]) / np.diag(vector.covariance))
    theta = np.array([row.theta for row in vector.rows])
    groups = {"counts": theta == 0, "all shear": theta > 0}
    groups |= {
        f"{a}' to {b}'": (theta > a) & (theta < b) for a, b in ((0, 60), (60, 200), (200, 600))
    }
    for name, rows in groups.items():
        print(
            f"{name}: jackknife/mocks = {ratio[rows].mean():.3f}, scatter {ratio[rows].std():.3f}"
        )


class Posteriors:
    """The log-posterior of every mock kept back, from one evaluation of the model."""

    def __init__(self, configuration: Path, file: Path) -> None:
        vector, info = read_vector(file), models.load_configuration(configuration)
        name = models.choose_likelihood(info, None)
        info["likelihood"][name]["data_file"] = str(file)
        absent = [p for p in nuisances_of(vector) if p.name not in MockParameters.model_fields]
        info["params"] |= {p.name: p.default for p in absent}
        self.model = models.build_model(info)
        self.likelihood = self.model.likelihood[name]
        rows = [vector.rows.index(row) for row in self.likelihood.vector.rows]
        self.mocks = np.array(
            [self.whiten(mock[rows]) for mock in vector.extras["mocks_kept_back"]]
        )
        self.mean = self.whiten(vector.extras["mock_mean"][rows])

    def whiten(self, values: Array) -> Array:
        """Include the Hartlap and Dodelson-Schneider factors."""
        return self.likelihood.gaussian.whiten(values) * self.likelihood.chi2_factor**0.5

    def predict(self, x: Array) -> Array:
        """Return the whitened model, which is infinite outside the prior."""
        point = dict(zip(TRUTH, physical(x), strict=True))
        if not np.isfinite(self.model.logpost(point)):
            return np.full(self.mocks.shape[1], np.inf)
        return self.whiten(self.likelihood.predict(self.model.parameterization.input_params()))

    def weights(self, points: Array, log_proposal: Array) -> Array:
        """Return importance weights that sum to one, shape (n_point, n_mock). Priors are flat."""
        chi2 = np.array([np.sum((self.mocks - self.predict(x)) ** 2, axis=1) for x in points])
        log_weights = (points[:, :N_LOGARITHMIC].sum(axis=1) - log_proposal)[:, None] - chi2 / 2
        weights = np.exp(log_weights - log_weights.max(axis=0))
        return weights / weights.sum(axis=0)


def slopes(function: Callable[[Array], Array], x: Array) -> Array:
    """Return a Jacobian, with steps well above the rounding of the model."""
    return np.transpose([function(x + h) - function(x - h) for h in 0.02 * np.eye(len(x))]) / 0.04


def true_coordinates() -> Array:
    """Return the truth in the coordinates in which parameters are drawn."""
    values = np.array(list(TRUTH.values()))
    return np.append(np.log(values[:N_LOGARITHMIC]), values[N_LOGARITHMIC:])


def physical(x: Array) -> Array:
    """Return parameters from the coordinates in which they are drawn."""
    return np.concatenate([np.exp(x[..., :N_LOGARITHMIC]), x[..., N_LOGARITHMIC:]], axis=-1)


@main.command()
@click.argument("configuration", type=FILE)
@click.argument("file", type=FILE)
def fit(configuration: Path, file: Path) -> None:
    """Fit the alpha model to the mean of the mocks."""
    posteriors = Posteriors(configuration, file)

    def residuals(x: Array) -> Array:
        return posteriors.predict(x) - posteriors.mean

    best = least_squares(residuals, true_coordinates(), partial(slopes, residuals))
    print(dict(zip(TRUTH, physical(best.x).round(3).tolist(), strict=True)))


@main.command()
@click.argument("configuration", type=FILE)
@click.argument("file", type=FILE)
@click.option("--draws", default=16_000)
def coverage(configuration: Path, file: Path, draws: int) -> None:
    """Count the mocks kept back whose 68% intervals hold the truth, in the alpha model."""
    posteriors, rng = Posteriors(configuration, file), np.random.default_rng(0)
    centre = true_coordinates()
    jacobian = slopes(posteriors.predict, centre)
    # The added unit precision stands for the prior, in directions that the data leave free.
    fisher = jacobian.T @ jacobian + np.eye(len(centre))
    first = multivariate_t(centre, 2 * np.linalg.inv(fisher), df=6, seed=rng)
    points = first.rvs(draws // 4)
    weights = posteriors.weights(points, first.logpdf(points))
    for size in (draws // 4, draws):
        proposal = gaussian_kde(points.T, 0.6, weights.mean(axis=1))
        points = proposal.resample(size, rng).T
        weights = posteriors.weights(points, np.log(proposal(points.T)))
    effective = 1 / np.sum(weights**2, axis=0)
    print(f"Effective samples: median {np.median(effective):.0f}, least {effective.min():.0f}")
    for (name, truth), values in zip(TRUTH.items(), physical(points).T, strict=True):
        low, middle, high = np.transpose(
            [
                np.quantile(values, [0.16, 0.5, 0.84], weights=w, method="inverted_cdf")
                for w in weights.T
            ]
        )
        print(
            f"{name}: {np.sum((low <= truth) & (truth <= high))} of {len(low)} cover {truth}; "
            f"mean half-width {np.mean(high - low) / 2:.3f}; mean median {middle.mean():.3f}"
        )


if __name__ == "__main__":
    main()
