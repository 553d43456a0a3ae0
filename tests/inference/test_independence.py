"""Likelihoods are multiplied only if they share no rows and no galaxies."""

import json
from dataclasses import replace

import pytest
from builders import COSMOLOGY, configuration, gaussian_nz, shipped, two_point_vector
from cobaya.log import LoggedError
from cobaya.model import get_model
from cobaya.run import run

from lensplit import read
from lensplit.vector.data import Nz

FIRST = two_point_vector()
OTHER = replace(
    FIRST,
    values=2 * FIRST.values,
    lenses=(gaussian_nz(0.32, 0.06), gaussian_nz(0.72, 0.06)),
    sources=(gaussian_nz(0.62, 0.2), gaussian_nz(1.12, 0.2)),
)


def joined(first, second, **options):
    ((kind, given),) = second["likelihood"].items()
    likelihood = first["likelihood"] | {"second": given | {"class": kind} | options}
    return first | {"theory": first["theory"] | second["theory"], "likelihood": likelihood}


def measured(vector, file):
    settings = json.dumps({"sources": [{"file": file}]})
    return replace(vector, metadata=vector.metadata | {"settings": settings, "area_deg2": 100})


@pytest.mark.parametrize(
    ("second", "shared"),
    [
        (replace(OTHER, values=FIRST.values), "48 rows"),
        (replace(OTHER, sources=FIRST.sources[::-1]), "source galaxies"),
        (replace(OTHER, lenses=tuple(Nz(z[::2], 7 * n[::2]) for z, n in FIRST.lenses)), "lens gal"),
        (measured(OTHER, ["north.fits", "shapes.fits"]), "the galaxies of shapes.fits"),
    ],
)
def test_shared_data_is_refused_unless_declared_independent(tmp_path, second, shared):
    pair = [configuration(v, tmp_path) for v in (measured(FIRST, "shapes.fits"), second)]
    with pytest.raises(LoggedError, match=f"share.* {shared}"):
        get_model(joined(*pair, prefix="b_"))
    assert get_model(joined(*pair, prefix="b_", independent_of="likelihoods.TwoPoint"))


def test_the_bundled_surveys():
    des = shipped("des_b")
    assert get_model(joined(des, shipped("sdss_b"), prefix="sdss_"))
    with pytest.raises(LoggedError, match="source galaxies"):
        get_model(joined(des, shipped("des_3x2pt") | {"theory": {"cobaya_theories.Limber": {}}}))
    with pytest.raises(LoggedError, match=r"would share b, dz_lens, dz_src1, m1.*`prefix`"):
        get_model(
            joined(des, shipped("sdss_b"), statistics=["split_shear"])
            | {"params": {name: entry for name, entry in des["params"].items() if name != "b_src1"}}
        )
    with pytest.raises(LoggedError, match="the others are"):
        get_model(joined(des, shipped("sdss_b"), prefix="sdss_", independent_of="des"))


def test_a_shared_parameter_takes_the_more_cautious_default(tmp_path):
    split = configuration(replace(read("sdss_density_split.fits"), extras={}), tmp_path)
    shear = configuration(OTHER, tmp_path, statistics=["xip"])
    for pair in ((split, shear), (shear, split)):
        model = get_model(joined(*pair))
        assert set(model.prior.params) == {"b", "A_IA", "eta_IA"}
        assert {"chi2_plain_second", "S8"} < set(model.derived_params)


def test_post_adds_no_data_twice(tmp_path):
    fixed = COSMOLOGY | {"A_IA": 0, "eta_IA": 0}
    info = configuration(FIRST, tmp_path, fixed, statistics=["wtheta"])
    output = str(tmp_path / "chain")
    run(info | {"sampler": {"mcmc": {"max_samples": 20, "seed": 1}}, "output": output})

    def post(vector):
        more = joined(info, configuration(vector, tmp_path), statistics=["xip"])["likelihood"]
        add = {"likelihood": {"second": more["second"]}}
        return run({"output": output, "post": {"suffix": "more", "add": add}})[1]

    with pytest.raises(LoggedError, match="source galaxies"):
        post(FIRST)
    samples = post(OTHER)["sample"]
    assert samples["chi2_plain_second"].to_numpy() == pytest.approx(
        samples["chi2__second"].to_numpy()
    )


def test_cobayas_own_likelihoods_of_our_data(packages):
    for name, foreign in (
        ("real_des_y1_3x2pt", "des_y1.shear"),
        ("real_planck_lensing", "planck_2018_lensing.CMBMarged"),
    ):
        info = shipped(name, packages_path=str(packages))
        info["likelihood"][foreign] = None
        with pytest.raises(LoggedError, match=f"{foreign} share"):
            get_model(info)
