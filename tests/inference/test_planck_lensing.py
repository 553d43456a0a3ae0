import numpy as np
import pytest
from builders import on_camb, only_likelihood, prediction, shipped
from cobaya.likelihoods.base_classes import CMBlikes
from cobaya.log import LoggedError
from cobaya.model import get_model

from likelihoods.planck_lensing import fixed_cmb_spectra

POINT = {"omegam": 0.27, "omegab": 0.048, "H0": 70.0, "As": 2.5e-9, "ns": 0.97, "omnuh2": 0.004}
DATA_2015 = "data/planck_lensing/2015/smica_g30_ftl_full_pp.dataset"


def lensing(packages, likelihood="likelihoods.PlanckLensing", **options):
    info = shipped("real_planck_lensing", params=dict(POINT), packages_path=str(packages))
    return info | {"likelihood": {likelihood: options}}


def chi2(model):
    return -2 * model.loglike({}, return_derived=False)


def test_against_cobayas_likelihood_on_camb(packages):
    info = on_camb(lensing(packages))
    info["theory"]["camb"]["extra_args"]["lens_potential_accuracy"] = 4
    info["likelihood"]["planck_2018_lensing.CMBMarged"] = None
    camb = get_model(info)
    ours_on_camb, theirs = -2 * camb.loglikes({}, return_derived=False)
    assert ours_on_camb == pytest.approx(theirs, abs=1e-8)

    fast = get_model(lensing(packages))
    assert chi2(fast) == pytest.approx(theirs, abs=0.3)
    ours, exact = (model.provider.get_Cl()["pp"][40:2000] for model in (fast, camb))
    np.testing.assert_allclose(ours[:400], exact[:400], rtol=0.005)
    np.testing.assert_allclose(ours, exact, rtol=0.02)


def test_2015_against_cobayas_code_with_the_same_spectra(shared, packages):
    model = get_model(lensing(packages, data_file=str(shared / DATA_2015)))
    ours = chi2(model)
    spectra = fixed_cmb_spectra(2048) | {"pp": model.provider.get_Cl(ell_factor=True)["pp"]}
    theirs = CMBlikes({"dataset_file": str(shared / DATA_2015)})
    assert ours == pytest.approx(-2 * theirs.log_likelihood(spectra), abs=1e-8)
    assert ours == chi2(get_model(lensing(packages, release=2015)))
    np.testing.assert_allclose(
        only_likelihood(model).vector.extras["ell"][[0, -1]], [63, 377], atol=2
    )


def test_the_2015_correction_vanishes_at_plancks_best_fit(shared, packages):
    info = lensing(packages, data_file=str(shared / DATA_2015))
    info["params"] = {"omegam": 0.3152, "omegab": 0.0493, "H0": 67.36, "As": 2.1e-9, "ns": 0.9649}
    table = np.loadtxt((shared / DATA_2015).with_name("smica_g30_ftl_full_pp_bandpowers.dat"))
    np.testing.assert_allclose(prediction(info).values, table[:, 4] / table[:, 6], rtol=0.04)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "cobaya-install likelihoods.PlanckLensing"),
        ({"release": 2015}, "set `data_file`"),
        ({"release": 2020}, "2015 or 2018"),
        ({"data_file": "nowhere.dataset"}, "no data file"),
    ],
)
def test_missing_data(tmp_path, options, message):
    with pytest.raises(LoggedError, match=message):
        get_model(lensing(tmp_path, **options))
