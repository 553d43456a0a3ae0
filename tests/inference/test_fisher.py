"""Batches of a Cobaya model, and `lensplit fisher`."""

import json
from pathlib import Path

import numpy as np
import pytest
from builders import (
    COSMOLOGY,
    YAML,
    configuration,
    free,
    lensplit,
    prediction,
    shipped,
    two_point_vector,
)
from cobaya.model import get_model
from cobaya.run import run
from cobaya.yaml import yaml_dump
from scipy import stats

from lensplit.inference.fitting import bounded_covariance
from likelihoods.batches import Posterior
from likelihoods.fitting import central_point


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("key").write_text("0123456789abcdef" * 4)


def forecast(info):
    Path("run.yaml").write_text(yaml_dump(info))
    assert lensplit("fisher", "run.yaml", "--json", "f.json", "--overwrite").exit_code == 0
    return json.loads(Path("f.json").read_text())


@pytest.mark.parametrize("name", ["des_alpha_s3", "real_des_y1_planck_6x2pt", "blind"])
def test_a_batch_gives_what_cobaya_does(name, packages):
    info = shipped("sdss_br" if name == "blind" else name, packages_path=str(packages))
    options = next(iter(info["likelihood"].values()))
    info["prior"] = {"slope": "lambda omegam: -omegam"}
    info["params"]["twice"] = {"derived": "lambda S8, m1: S8 + 2 * m1"}
    if name == "blind":
        options["blinding"] = {"secret": "key", "parameters": {"omegam": 0.05}}
    elif "6x2pt" in name:
        options["data_file"] = "des_5x2pt.fits"
    model = get_model(info)
    centre = np.array([*central_point(model).values()])
    points = centre + 0.2 * (model.prior.sample(20, ignore_external=True, random_state=1) - centre)
    points[3, model.prior.params.index("omegam")] = 0.99
    points[4, model.prior.params.index("dz_src1")] = 0.7
    posterior = Posterior(model)
    assert posterior.is_batched
    batch, each = posterior(points), [model.logposterior(point) for point in points]
    # Cobaya's steps are in single precision.
    np.testing.assert_allclose(batch.logpost, [one.logpost for one in each], 2e-5, atol=2e-3)
    np.testing.assert_allclose(batch.derived[5:], [one.derived for one in each[5:]], rtol=2e-4)
    assert np.isinf(batch.logpost).sum() == 2


def test_the_forecast_of_a_linear_model_in_closed_form(tmp_path):
    """gamma_t is linear in b1. Its prior, an external one and another likelihood are Gaussian."""
    params = COSMOLOGY | {"A_IA": 0, "eta_IA": 0, "b2": 1.7}
    params |= {"b1": {"prior": {"dist": "norm", "loc": 1.4, "scale": 0.3}}}
    params |= {"half": {"derived": "lambda b1: b1 / 2"}}
    info = configuration(two_point_vector(), tmp_path, params, statistics=["gammat"])
    low, high = (prediction(info, b1=value) for value in (1.0, 2.0))
    slope = high.values - low.values
    precision = slope @ np.linalg.solve(low.covariance, slope) + 0.3**-2
    assert forecast(info)["sigma"] == pytest.approx(
        {"b1": precision**-0.5, "half": precision**-0.5 / 2}
    )
    info["prior"] = {"one": "lambda b1: -50 * (b1 - 1) ** 2"}
    info["likelihood"]["other"] = "lambda b1: -100 * b1**2"
    assert forecast(info)["covariance"] == [[pytest.approx(1 / (precision + 300))]]


def test_the_errors_are_those_of_the_posterior_on_a_grid(tmp_path):
    params = COSMOLOGY | {"A_IA": 0, "eta_IA": 0} | free(omegam=0.3, sigma8=0.8)
    params |= {f"b{n}": 1.6 for n in range(1, 6)}
    info = shipped("des_5x2pt", params=params)
    info = configuration(prediction(info), tmp_path, params, linear="camb_emulator")
    result = forecast(info)
    unit = np.stack(np.meshgrid(*[np.linspace(-5, 5, 21)] * 2), axis=-1).reshape(-1, 2)
    grid = Posterior(model := get_model(info))(
        [0.3, 0.8] + unit @ np.linalg.cholesky(result["covariance"]).T
    )
    s8 = grid.derived[:, model.derived_params.index("S8")]
    variance = np.cov(s8, aweights=np.exp(grid.logpost), ddof=0)
    assert result["sigma"]["S8"] == pytest.approx(variance**0.5, rel=0.01)


def test_cobaya_reads_the_covmat_and_starts_from_it_by_default():
    result = lensplit("fisher", YAML / "des_br_blind.yaml", "-p", "S8,b")
    assert "simulated data" in result.output
    assert Path("chains/des_br_blind.fisher.png").read_bytes().startswith(b"\x89PNG")
    assert "already exists" in lensplit("fisher", YAML / "des_br_blind.yaml").output
    path = "chains/des_br_blind.fisher.covmat"
    for covmat in (path, None):
        sampler = {"mcmc": {"covmat": covmat, "measure_speeds": False}}
        chain = run(shipped("des_br", sampler=sampler, test=True))[1]
        np.testing.assert_allclose(chain.proposer.get_covariance(), np.loadtxt(path), rtol=1e-6)


@pytest.mark.parametrize("sigma", [0.05, 0.7, 1e4])
def test_a_flat_prior_counts_as_far_as_it_cuts(sigma):
    found = bounded_covariance(np.diag([sigma**-2, 4]), np.array([1, np.inf]))
    cut = stats.truncnorm(-1 / sigma, 1 / sigma, scale=sigma).var() if sigma < 10 else 1 / 3
    np.testing.assert_allclose(np.diag(found), [cut, 0.25], rtol=1e-4)
