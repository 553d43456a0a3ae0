"""The bundled density-split files."""

import json

import numpy as np
import pytest
from builders import YAML

from cobaya_tools.simulate import simulate
from covariance.split.estimate import parts, validate
from covariance.split.settings import bundled_settings
from covariance.split.store import describe
from covariance.split.survey import load_survey
from lensplit import read


@pytest.fixture(scope="module", params=["des", "sdss"])
def bundled(request):
    return request.param, read(f"{request.param}_density_split.fits")


def test_the_vector_is_the_model_of_its_configuration(bundled):
    name, vector = bundled
    model = simulate(YAML / f"{name}_b.yaml")
    rows = [vector.rows.index(row) for row in model.rows]
    np.testing.assert_allclose(vector.values[rows], model.values, rtol=1e-5)
    assert json.loads(vector.metadata["truth"]) == pytest.approx(
        json.loads(model.metadata["truth"])
    )
    assert vector.simulated


def test_todays_command_would_remake_it(bundled, tmp_path):
    name, vector = bundled
    settings = bundled_settings(name, tmp_path / "file.fits")
    expected = describe(settings, load_survey(settings))
    assert json.loads(vector.metadata["covariance_settings"]) == expected
    assert (vector.metadata["n_mocks"], len(vector.extras["mocks_kept_back"])) == (960, 40)


def test_its_mocks_follow_the_model(bundled):
    vector = bundled[1]
    (chi2, dof), mean_chi2, scatter = validate(vector)
    assert mean_chi2 < 2
    assert abs(chi2.mean() - dof) < 3 * scatter / np.sqrt(len(chi2))
    variances = sum(np.diag(part) for part in parts(vector).values())
    np.testing.assert_allclose(variances, np.diag(vector.covariance), rtol=0.15)
