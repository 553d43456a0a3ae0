"""The bundled density-split files."""

import json

import numpy as np
import pytest
from builders import YAML
from small_split import chi2

from cobaya_tools.simulate import simulate
from covariance.split.estimate import parts, validate
from covariance.split.settings import bundled_settings
from covariance.split.simulator import Simulator
from covariance.split.store import describe
from covariance.split.survey import load_survey
from covariance.split.universe import Universe, stream
from lensplit import read
from measurement.splitting import LinesOfSight, split_by_density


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
    survey = load_survey(settings)
    assert json.loads(vector.metadata["covariance_settings"]) == describe(settings, survey)
    assert survey.vector.rows == vector.rows
    assert chi2(vector, survey.vector.values - vector.values) < 1e-6

    # The first mock that the file keeps whole. The small scales of SDSS take too long to set up.
    index, stored = vector.metadata["n_mocks"], vector.extras["mocks_kept_back"][0]
    if name == "des":
        mock = Simulator(survey, settings.params, settings.seed)(index).sum(axis=0)
        assert chi2(vector, mock - stored) < 0.01
    else:
        universe = Universe(survey, settings.params, survey.lmax)
        tracers = universe.draw(stream(settings.seed, index, "sky"))[1]
        lines = LinesOfSight.from_mask(
            survey.coverage, 20, max_masked_fraction=0.1, nside=settings.nside_lines
        )
        split = split_by_density(lines.count(tracers.ra, tracers.dec), lines.keep_probability, 5)
        errors = np.sqrt(np.diag(vector.covariance))[-5:]
        assert np.sum(((split.counts - stored[-5:]) / errors) ** 2) < 0.01


def test_its_mocks_follow_the_model(bundled):
    vector = bundled[1]
    (kept_back, dof), mean_chi2, scatter = validate(vector)
    assert mean_chi2 < 2
    assert abs(kept_back.mean() - dof) < 3 * scatter / np.sqrt(len(kept_back))
    variances = sum(np.diag(part) for part in parts(vector).values())
    np.testing.assert_allclose(variances, np.diag(vector.covariance), rtol=0.15)
