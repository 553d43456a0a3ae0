"""The split of the sky, which never tabulates the top quantile, against the full double sum."""

import numpy as np
import pytest
from scipy.special import gammaln
from scipy.stats import norm

from lensplit.physics.counts import CountModel, split_by_counts
from lensplit.physics.lognormal import LogNormal, quantile_means, quantile_response
from lensplit.physics.quantiles import quantile_shares


def brute_force(field, model, n_quantiles):
    x = np.linspace(-6, 5.5, 1501)
    prior = norm.pdf(x) / norm.pdf(x).sum()
    delta = field.contrast(x)[:, None]
    mean = model.mean_count * np.maximum(1 + model.b * delta, 1e-300)
    alpha = np.maximum(model.alpha0 + model.alpha1 * delta, 1e-9)
    n = np.arange(int((mean + 8 * np.sqrt(alpha * mean) + 8 * alpha).max()))
    ln_p = n / alpha * np.log(mean / alpha) - gammaln(n / alpha + 1)
    p = np.exp(ln_p - ln_p.max(axis=1, keepdims=True))
    p = np.where(alpha > 1e-9, p / p.sum(axis=1, keepdims=True), n == np.floor(mean + 0.5))
    p_count = prior @ p
    cumulative = np.cumsum(p_count)
    edges = np.linspace(0, 1, n_quantiles + 1)[:, None]
    overlap = np.maximum(
        np.minimum(cumulative, edges[1:]) - np.maximum(cumulative - p_count, edges[:-1]), 0
    )
    weights = n_quantiles * (overlap / np.maximum(p_count, 1e-300)) @ p.T * prior
    return x, weights, n_quantiles * overlap @ n / (p_count @ n)


def prior_draw(seed):
    rng = np.random.default_rng(seed)
    model = CountModel(44.2, *rng.uniform([0.8, 0.1, -1], [2.5, 3, 4]))
    return rng.uniform(0.003, 0.08), model, 5


@pytest.mark.parametrize(
    ("variance", "model", "n_quantiles"),
    [
        *map(prior_draw, range(12)),
        (0.024, CountModel(44.2, 1.54, 0.1, 4.0), 5),
        (0.06, CountModel(2.5, 1.5), 3),
        (0.06, CountModel(3.0, 2.5, 2.0, 3.0), 4),
        (0.005, CountModel(2000.0, 1.5), 10),
        (0.024, CountModel(2000.0, 1.54, 1.3, 0.3), 5),
        (0.024, CountModel(44.2, 1.54), 2),
        (0.024, CountModel(44.2, 1.54, 1.4, 0.5), 20),
    ],
)
def test_against_the_full_sum(variance, model, n_quantiles):
    field = LogNormal.from_moments(variance, 4.5 * variance**2)
    ours = split_by_counts(field, model, n_quantiles)
    x, weights, relative_counts = brute_force(field, model, n_quantiles)
    # Where alpha reaches zero the counts are a staircase in x, which no grid resolves.
    staircase = model.mean_and_alpha(field.contrast(np.array([-3.0, 3.0])))[1].min() == 0
    np.testing.assert_allclose(
        ours.relative_counts, relative_counts, atol=1e-3 if staircase else 1e-4
    )

    # The contrast is jointly log-normal with itself, so its mean in each quantile must come out.
    response = quantile_response(ours.x, ours.weights)
    moments = np.array([[variance], [4.5 * variance**2]])
    expected = weights @ field.contrast(x)
    means = quantile_means(field, response, 1.0, *moments)[:, 0]
    np.testing.assert_allclose(means, expected, atol=(2e-3 if staircase else 3e-4) * expected.max())


def test_the_gaussian_limit_in_closed_form():
    """With many galaxies, the quantiles of the counts are those of a normal variable."""
    field = LogNormal.from_moments(1e-2, 0.0)
    split = split_by_counts(field, CountModel(5000.0, 1.5), 5)
    mean_x = -5 * np.diff(norm.pdf(norm.ppf(np.linspace(0, 1, 6))))
    total = np.sqrt(1.5**2 * 1e-2 + 1 / 5000)
    np.testing.assert_allclose(split.relative_counts, 1 + total * mean_x, atol=2e-4)
    response = quantile_response(split.x, split.weights)
    rho = field.generator_correlation(0.7)
    means = quantile_means(field, response, rho, np.array([3e-4]), np.array([0.0]))[:, 0]
    np.testing.assert_allclose(means, 0.7 * 1.5 * 3e-4 / total * mean_x, atol=2e-6)


def test_the_log_normal_has_the_moments_asked_for():
    x, weights = np.polynomial.hermite_e.hermegauss(60)
    delta = LogNormal.from_moments(0.03, 0.004).contrast(x)
    moments = [np.average(delta**n, weights=weights) for n in (1, 2, 3)]
    np.testing.assert_allclose(moments, [0, 0.03, 0.004], atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_ties_are_shared_equally(seed):
    rng = np.random.default_rng(seed)
    p_count = rng.dirichlet(np.full(8, 0.3)) * (np.arange(8) != 3)
    shares = quantile_shares(p_count / p_count.sum(), 5)
    np.testing.assert_allclose(shares.sum(axis=0), 1)
    np.testing.assert_allclose(shares @ p_count / p_count.sum(), 0.2)
