import camb
import numpy as np
import pyccl
import pytest
from cobaya.model import get_model

from lensplit.emulator import model as emulator
from lensplit.emulator import training
from lensplit.emulator.boltzmann import Densities, run_camb
from lensplit.emulator.domain import is_validated
from lensplit.emulator.runs import prior_draws, solve_all

Z = np.array([0.0, 0.35, 1.0, 2.0])
K = np.geomspace(0.006, 9, 120)


def provider_at(params, linear):
    model = get_model(
        {
            "theory": {"cobaya_theories.Halofit": {"linear": linear}},
            "likelihood": {"one": {}},
            "params": params,
        }
    )
    needs = {"z": Z, "k_max": 10, "nonlinear": (False, True)}
    model.add_requirements(
        {
            "Pk_interpolator": needs,
            "Hubble": {"z": Z},
            "comoving_radial_distance": {"z": [*Z, 1090]},
        }
    )
    model.logposterior({})
    return model.theory["cobaya_theories.Halofit"]


@pytest.mark.parametrize(("omegam", "sigma8"), [(0.286, 0.82), (0.15, 1.5), (0.85, 0.6)])
def test_eisenstein_hu_and_halofit_against_ccl(omegam, sigma8):
    ours = provider_at({"omegam": omegam, "sigma8": sigma8}, "eisenstein_hu")
    theirs = pyccl.Cosmology(
        Omega_c=omegam - 0.047, Omega_b=0.047, h=0.7, n_s=0.96, sigma8=sigma8, Omega_g=0, Neff=0,
        transfer_function="eisenstein_hu", matter_power_spectrum="halofit",
    )  # fmt: skip
    a = 1 / (1 + Z)
    for nonlinear, power in (
        (False, theirs.linear_matter_power),
        (True, theirs.nonlin_matter_power),
    ):
        interpolator = ours.get_Pk_interpolator(nonlinear=nonlinear)
        np.testing.assert_allclose(interpolator.P(Z, K), power(K, a), rtol=2e-3)
    distances = theirs.comoving_radial_distance(a)
    np.testing.assert_allclose(
        ours.get_comoving_radial_distance(Z), distances, rtol=1e-5, atol=1e-6
    )


@pytest.mark.parametrize(
    ("point", "emulated"),
    [(Densities(0.33, 0.05, 64.0, 0.008), True), (Densities(0.3, 0.045, 70.0, 0.0), False)],
)
def test_spectra_and_distances_against_camb(point, emulated):
    assert is_validated(point) == emulated
    ours = provider_at(point._asdict() | {"As": 2.4e-9, "ns": 0.93}, "camb_emulator")
    params = camb.set_params(
        H0=point.H0, ombh2=point.omegab * (point.H0 / 100) ** 2, omch2=point.omch2, mnu=None,
        omnuh2_active=point.omnuh2, num_massive_neutrinos=3 * emulated, As=2.4e-9, ns=0.93,
        halofit_version="takahashi", redshifts=Z[::-1], kmax=20, WantCls=False,
        NonLinear="NonLinear_pk",
    )  # fmt: skip
    theirs = camb.get_results(params)
    for nonlinear in (False, True):
        power = theirs.get_matter_power_interpolator(nonlinear, hubble_units=False, k_hunit=False)
        interpolator = ours.get_Pk_interpolator(nonlinear=nonlinear)
        np.testing.assert_allclose(interpolator.P(Z, K), power.P(Z, K), rtol=2e-3)
    z = np.append(Z[1:], 1090)
    np.testing.assert_allclose(
        ours.get_comoving_radial_distance(z), theirs.comoving_radial_distance(z), rtol=1e-4
    )
    np.testing.assert_allclose(ours.get_Hubble(Z), theirs.hubble_parameter(Z), rtol=1e-4)
    assert ours.get_param("sigma8") == pytest.approx(theirs.get_sigma8_0(), rel=5e-4)


def test_either_amplitude_gives_the_same_cosmology():
    by_as = provider_at({"omegam": 0.3, "As": 2e-9}, "camb_emulator")
    by_sigma8 = provider_at({"omegam": 0.3, "sigma8": by_as.get_param("sigma8")}, "camb_emulator")
    assert by_sigma8.get_param("As") == pytest.approx(2e-9, rel=1e-9)
    fitting_formula = provider_at({"omegam": 0.3, "As": 2e-9}, "eisenstein_hu")
    assert fitting_formula.get_param("S8") == pytest.approx(by_as.get_param("sigma8"), rel=0.03)


def test_a_transfer_function_that_changes_sign_is_left_to_camb():
    point = Densities(0.11, 0.068, 56.0, 0.009)
    assert not is_validated(point)
    matter = provider_at(point._asdict() | {"As": 2e-9}, "camb_emulator").get_matter()
    assert np.isfinite(matter.ln_nonlinear).all()


def test_validation_resumes_from_saved_runs(tmp_path):
    points = prior_draws(2, seed=5)
    first = solve_all(points[:1], tmp_path, processes=1)
    (saved,) = tmp_path.iterdir()
    written = saved.stat().st_mtime_ns
    result = training.validate(emulator.bundled_emulator(), tmp_path, 2, seed=5, processes=1)
    assert saved.stat().st_mtime_ns == written
    assert len(result.survey_errors) == 2
    assert result.survey_errors.max() < 0.002
    np.testing.assert_allclose(first[0].matter, run_camb(points[0]).matter, rtol=1e-5)


def test_runs_of_another_release_of_camb_are_not_reused(tmp_path, monkeypatch):
    points = prior_draws(1, seed=5)
    solve_all(points, tmp_path, processes=1)
    monkeypatch.setattr("lensplit.emulator.runs.version", lambda _: "99.0")
    solve_all(points, tmp_path, processes=1)
    assert len(list(tmp_path.iterdir())) == 2


def test_coefficients_are_small():
    assert emulator.BUNDLED.stat().st_size < 2e6
