"""The transport sampler, on posteriors whose evidence and moments are known."""

import numpy as np
import pytest
from builders import two_point_vector
from scipy import stats

import lensplit
from lensplit.errors import SamplingError
from lensplit.inference.diagnostics import drift, pareto_k
from lensplit.inference.maps import fit_map
from lensplit.inference.transport import Target, sample


def flat(low, high):
    return stats.uniform(low, high - low)


def normal(x, mean=0.0, sigma=1.0):
    return -0.5 * ((x - mean) / sigma) ** 2 - np.log(sigma * np.sqrt(2 * np.pi))


# The priors, ln L, and the exact evidence, mean and width of the first parameter.
KNOWN = {
    "banana": (
        [flat(-10, 40), flat(-10, 10)],
        lambda p: normal(p[:, 1]) + normal(p[:, 0], 2 * p[:, 1] ** 2, 0.1),
        (1 / 1000, 2, 8.01**0.5),
    ),
    "funnel": (
        [flat(-8, 8), *[flat(-100, 100)] * 4],
        lambda p: normal(p[:, 0], 0, 1.5) + normal(p[:, 1:], 0, np.exp(p[:, :1] / 2)).sum(axis=1),
        (1 / (16 * 200**4), 0, 1.5),
    ),
    "edge": (
        [flat(0, 5), flat(-5, 5)],
        lambda p: normal(p[:, 0], 0, 0.1) + normal(p[:, 1], 5 * p[:, 0], 0.2),
        (0.5 / 50, 0.1 * (2 / np.pi) ** 0.5, 0.1 * (1 - 2 / np.pi) ** 0.5),
    ),
    "two modes": (
        [flat(-10, 10)] * 4,
        lambda p: np.logaddexp(
            np.log(0.8) + normal(p, -4, 0.3).sum(axis=1),
            np.log(0.2) + normal(p, 4, 0.15).sum(axis=1),
        ),
        (20**-4, -2.4, (16.0765 - 2.4**2) ** 0.5),
    ),
    "unconstrained": (
        [flat(0, 1), stats.norm()],
        lambda p: normal(p[:, 1], 1, 0.01),
        (stats.norm.pdf(1), 0.5, 12**-0.5),
    ),
    "rejection": (
        [flat(-5, 5)] * 2,
        lambda p: np.where(p[:, 0] > p[:, 1], normal(p).sum(axis=1), -np.inf),
        (0.005, np.pi**-0.5, (1 - 1 / np.pi) ** 0.5),
    ),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_answers(name):
    priors, log_like, (evidence, mean, width) = KNOWN[name]
    result = sample(Target(priors, lambda p: log_like(p)[:, None]), np.random.default_rng(0))
    found = result.weights @ result.points[:, 0]
    assert result.log_z == pytest.approx(np.log(evidence), abs=0.04)
    assert result.log_z_error < 0.02
    assert found == pytest.approx(mean, abs=0.05 * width)
    assert np.sqrt(result.weights @ (result.points[:, 0] - found) ** 2) == pytest.approx(
        width, 0.04
    )


@pytest.mark.parametrize(
    "log_like",
    [lambda p: 3000 * np.cos(p * 97).sum(axis=1), lambda p: np.full(len(p), -np.inf)],
    ids=["a thousand needles", "nothing allowed"],
)
def test_a_posterior_that_cannot_be_fitted_is_refused(log_like):
    target = Target([flat(0, 1)] * 3, lambda p: log_like(p)[:, None])
    with pytest.raises(SamplingError, match=r"mcmc.*Nautilus"):
        sample(target, np.random.default_rng(0), max_calls=30_000)


def test_a_map_draws_from_the_density_that_it_states():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 3000)
    y = x**2 + 0.1 * np.exp(x) * rng.normal(size=3000)
    points = np.c_[rng.normal(y, 0.3), y, x]
    bounds = np.array([[-np.inf, -2, 0], [np.inf, np.inf, 1]])
    fitted = fit_map(points, np.ones(3000), bounds, np.array([2, 1]))
    draws = fitted.draw(100_000, rng)
    true = normal(draws[:, 0], draws[:, 1], 0.3) + normal(
        draws[:, 1], draws[:, 2] ** 2, 0.1 * np.exp(draws[:, 2])
    )
    weights = np.exp(true - fitted.log_density(draws))
    assert weights.mean() == pytest.approx(1, abs=0.003)
    assert weights.std() < 0.3


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_the_tail_index_of_a_known_law(shape):
    samples = stats.genpareto(shape).rvs((20, 100_000), random_state=1)
    assert np.mean([*map(pareto_k, samples)]) == pytest.approx(shape, abs=0.04)


def test_drift_is_in_sigmas():
    points = np.random.default_rng(0).normal(size=(20_000, 1))
    points[10_000:] += 0.2
    assert drift(points, np.ones(20_000)) == pytest.approx(0.2 / (2 / 10_000) ** 0.5, abs=2.5)


def test_the_python_interface_against_the_fisher_matrix_of_a_linear_model():
    model = lensplit.Model(two_point_vector(), linear="eisenstein_hu")
    likelihood = lensplit.Likelihood(model.data, model, statistics=["gammat"])
    point = {"omegam": 0.3, "sigma8": 0.8, "b1": 1, "b2": 1}
    result = likelihood.sample(point, {"b1": stats.norm(0.1, 0.3)}, seed=0)
    arguments = (point, ["b1"], {"b1": (0.1, 0.3)})
    sigma = likelihood.fisher(*arguments)[0, 0] ** -0.5
    best = likelihood.best_fit(*arguments)
    assert result.weights @ result.points[:, 0] == pytest.approx(best["b1"], abs=0.05 * sigma)
    exact = np.log(sigma / 0.3) - likelihood.chi2(best) / 2 - ((best["b1"] - 0.1) / 0.3) ** 2 / 2
    assert result.log_z == pytest.approx(exact, abs=0.02)
