"""P-values are uniform when the covariance is estimated from other draws of the same law."""

from dataclasses import replace

import numpy as np
import pytest
from builders import COSMOLOGY, configuration, free, only_likelihood, prediction, two_point_vector
from cobaya.model import get_model
from scipy import stats

from cobaya_tools.conditional import Conditional
from cobaya_tools.predictive import predictive_test
from lensplit.inference.gaussian import Gaussian, p_value
from likelihoods.fitting import central_point

VECTOR = two_point_vector()


def estimated(rng, rows, n_mocks):
    """Pure noise, with the covariance of `n_mocks` other draws."""
    part = VECTOR.take(range(rows))
    draws = rng.normal(size=(n_mocks + 1, rows)) @ np.linalg.cholesky(part.covariance).T
    metadata = {"n_mocks": n_mocks}
    return replace(part, values=draws[0], covariance=np.cov(draws[1:].T), metadata=metadata)


def fitted_chi2(gaussian, n_parameters):
    design = np.transpose(
        [gaussian.whiten(row) for row in np.eye(len(gaussian.values))[:n_parameters]]
    )
    return gaussian.hartlap * np.linalg.lstsq(design, gaussian.whiten(gaussian.values))[1][0]


@pytest.mark.parametrize("mocks", [[60], [60, 400]])
def test_goodness_with_few_mocks(mocks):
    rng, found = np.random.default_rng(0), []
    for _ in range(1500):
        parts = [Gaussian(estimated(rng, 30, n_mocks)) for n_mocks in mocks]
        chi2 = sum(fitted_chi2(part, 3) for part in parts)
        found.append(p_value(chi2, parts, np.full(len(parts), 27.0)))
    assert stats.kstest(found, "uniform").pvalue > 0.01
    assert np.mean(np.array(found) < 0.01) < 0.02


@pytest.mark.parametrize("chi2", [10, 45.5, 120])
def test_an_exact_covariance_gives_the_chi_squared_law(chi2):
    found = p_value(chi2, [Gaussian(VECTOR)], np.array([45.5]))
    assert found == pytest.approx(stats.chi2.sf(chi2, 45.5), rel=1e-4)


def test_the_predictive_test_with_few_mocks():
    rng, given, found = np.random.default_rng(0), np.arange(40) % 2 == 0, []
    for _ in range(1000):
        vector = estimated(rng, 40, 70)
        law = Conditional.from_joint(np.tile(vector.values, (400, 1)), vector.covariance, given)
        found.append(predictive_test([(law, 70)], rng).p_value)
    assert stats.kstest(found, "uniform").pvalue > 0.01


def test_a_chain_holds_chi_squared_with_hartlaps_factor_alone(tmp_path):
    vector = replace(VECTOR, metadata={"simulated": True, "n_mocks": 100})
    model = get_model(configuration(vector, tmp_path, COSMOLOGY | free(b1=1.5)))
    residual = only_likelihood(model).vector.values - prediction(model).values
    derived = model.logposterior(central_point(model), as_dict=True)["derived"]
    plain = residual @ np.linalg.solve(vector.covariance, residual)
    assert derived["chi2_plain_TwoPoint"] == pytest.approx(plain * 50 / 99)
