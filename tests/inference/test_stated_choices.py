"""Nothing that describes a survey is assumed, and nothing that a user states is ignored."""

from dataclasses import replace

import pytest
import yaml
from builders import (
    CALIBRATIONS,
    COSMOLOGY,
    configuration,
    free,
    on_camb,
    shipped,
    two_point_vector,
)
from cobaya.log import LoggedError
from cobaya.model import get_model
from cobaya.run import run
from cobaya.tools import recursive_update

from lensplit import read

VECTOR = two_point_vector()
SPLIT = replace(read("sdss_density_split.fits"), extras={})


def as_real(vector):
    return replace(vector, metadata=vector.metadata | {"simulated": False})


@pytest.mark.parametrize(
    ("vector", "options", "expected"),
    [
        (VECTOR, {}, set(CALIBRATIONS)),
        (VECTOR, {"statistics": "xip", "source_bins": 2, "prefix": "a_"}, {"a_dz_src2", "a_m2"}),
        (SPLIT, {}, {"dz_lens", "dz_src1", "m1"}),
    ],
)
def test_real_data_is_refused_with_yaml_that_mends_it(tmp_path, vector, options, expected):
    info = configuration(as_real(vector), tmp_path, **options)
    with pytest.raises(LoggedError, match="needs scale cuts, and a prior") as refusal:
        get_model(info)
    pasted = yaml.safe_load(str(refusal.value).partition("\n")[2])
    assert set(pasted["params"]) == expected
    for half, message in (("params", "needs scale cuts"), ("likelihood", "needs a prior")):
        with pytest.raises(LoggedError, match=message):
            get_model(recursive_update(info, {half: pasted[half]}))
    assert expected <= set(get_model(recursive_update(info, pasted)).prior.params)


def test_the_installed_data_brings_its_own_priors_and_cuts(packages):
    full = shipped("real_des_y1_3x2pt", packages_path=str(packages))
    bare = full | {"likelihood": {"likelihoods.TwoPoint": None}, "params": COSMOLOGY}
    ours, expected = get_model(bare), get_model(full)
    assert len(ours.likelihood["likelihoods.TwoPoint"].vector.rows) == 457
    names = [name for name in expected.prior.params if name.startswith(("dz", "m"))]
    assert len(names) == 13
    assert all(ours.info()["params"][n]["prior"] == full["params"][n]["prior"] for n in names)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"m1": {"min": -0.1, "max": 0.1}}, "m1.*no effect"),
        ({"H0": {"ref": 68, "proposal": 1}}, "H0.*no effect"),
        ({"b1": {"min": 1, "max": 2}}, "b1.*no effect"),
        ({"m2": {"derived": "lambda m1: m1"}}, "m2.*no effect"),
        ({"m1": {"prior": {"min": 0, "max": 1}, "value": 0}}, "keep one"),
        ({"H0": 0.7}, "km/s/Mpc"),
        ({"H0": {"prior": {"min": 0.55, "max": 0.9}}}, "km/s/Mpc"),
        ({"h": {"value": 0.7, "drop": True}, "H0": "lambda h: h"}, "km/s/Mpc"),
        ({"omegam": 30}, "omegam is at 30"),
        ({"omnuh2": 0.06}, "93.14 eV"),
        ({"sigma8": {"derived": True}, "As": 2.1}, "2.1e-9"),
        ({"m1": 1.012}, r"1 \+ m"),
    ],
)
def test_entries_that_cannot_mean_what_they_say(tmp_path, params, message):
    with pytest.raises(LoggedError, match=message):
        get_model(configuration(VECTOR, tmp_path, COSMOLOGY | params))


def test_options_that_would_have_no_effect(tmp_path):
    beam = {"fwhm_arcmin": 5.4, "ell_min": 30, "ell_max": 3000}
    with pytest.raises(LoggedError, match="remove `kappa_filter`"):
        get_model(configuration(VECTOR.take(range(9)), tmp_path, kappa_filter=beam))
    info = configuration(VECTOR, tmp_path, COSMOLOGY | {"omnuh2": 0.001}, linear="camb_emulator")
    info["theory"]["cobaya_theories.Limber"] = {"k_max": 20}
    with pytest.raises(LoggedError, match="`k_max` has no effect"):
        get_model(info)
    assert get_model(on_camb(info))


def test_a_small_aperture_needs_a_free_skewness(tmp_path):
    def model(arcmin, **params):
        vector = replace(SPLIT, metadata=SPLIT.metadata | {"aperture_arcmin": arcmin})
        return get_model(configuration(vector, tmp_path, COSMOLOGY | params))

    assert model(13)
    assert model(10, **free("dS3"))
    with pytest.raises(LoggedError, match=r"2\.8 Mpc/h.*dS3"):  # at z = 0.35, 963 Mpc/h away
        model(10, dS3=0.1)


@pytest.mark.parametrize("option", ["n_live", "n_eff", "n_networks", "processes"])
def test_the_limits_of_the_nested_sampler(option):
    info = {"likelihood": {"peak": "lambda x: -x**2"}, "params": free("x")}
    with pytest.raises(LoggedError, match=f"`{option}` is 1000000000"):
        run(info | {"sampler": {"cobaya_tools.Nautilus": {option: 10**9}}})
