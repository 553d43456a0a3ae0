"""The analytic covariance of measured, masked, bundled and real data, and its commands."""

import json
import runpy
import subprocess
import sys
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import healpy as hp
import numpy as np
import pytest
import yaml
from builders import YAML, only_likelihood, shipped, two_point_vector
from click.testing import CliRunner
from cobaya.model import get_model
from reference_cases import DES_Y1 as OFFICIAL
from reference_cases import load, matching_rows, two_point_case
from scipy.linalg import eigh
from scipy.spatial import KDTree

from covariance.cli import main
from covariance.report import KeptBack, report_figure
from covariance.two_point import des_y1, halo_model
from covariance.two_point.analytic import analytic_covariance
from covariance.two_point.layout import Layout
from covariance.two_point.masks import MaskedSky, disc_window
from covariance.two_point.settings import Survey
from lensplit.errors import InputError
from lensplit.formats.reader import read_vector
from lensplit.formats.sacc_file import write_sacc
from lensplit.formats.sky_map import SkyMap, write_map
from lensplit.inference.gaussian import Gaussian, resamplings
from lensplit.units import ARCMIN
from lensplit.vector.cuts import select_two_point
from lensplit.vector.rows import Row
from measurement.footprint import draw_points
from measurement.settings import TwoPointSettings
from measurement.survey_files import write_survey
from measurement.toy_survey import round_mask, toy_survey
from measurement.two_point import measure_two_point

BUNDLED = Path(str(files("lensplit") / "data" / "des_5x2pt.fits"))
OPTIONS = {
    "area_deg2": 1500,
    "lens_density_arcmin2": [0.02, 0.05],
    "source_density_arcmin2": [3, 1.5],
    "sigma_e": 0.27,
    "kappa": {"nside": 2048, "noise": 2e-7},
    "params": {"b1": 1.4, "b2": 1.9},
    "halo_model": False,
}


def benchmark(name):
    return runpy.run_path(str(YAML.parent / "benchmarks" / f"covariance_two_point_{name}.py"))


def run_two_point(folder, vector, *flags, **options):
    write_sacc(vector, folder / "in.fits", overwrite=True)
    config = {"data_file": "in.fits", "output": "out.fits", "figures": False} | options
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return CliRunner().invoke(main, ["two-point", str(folder / "config.yaml"), *flags])


def separations(first, second):
    a, b = (KDTree(hp.ang2vec(p.ra, p.dec, lonlat=True)) for p in (first, second))
    pairs = a.sparse_distance_matrix(b, 170 * ARCMIN, output_type="ndarray")
    return pairs["i"], pairs["j"], 2 * np.arcsin(pairs["v"] / 2) / ARCMIN


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """A small simulated survey with unequal source weights, and its measurement."""
    survey = toy_survey(round_mask(5, nside=128), sources_per_bin=1200, tracers_per_deg2=15)
    source = survey.sources[0]
    weights = np.random.default_rng(0).uniform(0.1, 1, len(source.galaxies))
    source = source._replace(galaxies=replace(source.galaxies, weight=weights))
    survey = survey._replace(sources=[source], kappa=survey.kappa.at_nside(1024))
    angles = {"min_arcmin": 5, "max_arcmin": 160, "n_bins": 3}
    options = {"angles": angles, "n_patches": 5, "randoms_per_lens": 2, "bin_slop": 0.3}
    paths = write_survey(survey, tmp_path_factory.mktemp("survey"), two_point=options)
    return survey, measure_two_point(TwoPointSettings.read(paths["two-point"]))


def test_pure_noise_of_a_measurement_matches_sums_over_its_pairs(measured):
    survey, vector = measured
    options = Survey(kappa={"nside": 1024, "noise": 5e-7}, params={"b1": 1}, halo_model=False)
    noise = np.diag(analytic_covariance(vector, options).parts["pure noise"])
    sources, lenses = survey.sources[0].galaxies, survey.tracers.galaxies

    def per_unit_variance(first):
        i, j, theta = separations(first, sources)
        weights, edges = first.weight[i] * sources.weight[j], np.geomspace(5, 160, 4)
        sums, squares = (np.histogram(theta, edges, weights=weights**n)[0] for n in (1, 2))
        return squares / sums**2

    # Each pair of sources is in those sums twice. Two randoms per lens add half the lenses' noise.
    shear_shear = 4 * sources.sigma_e**4 * per_unit_variance(sources)
    tangential = 1.5 * sources.sigma_e**2 * per_unit_variance(lenses)
    expected = np.concatenate([shear_shear, shear_shear, tangential])
    assert expected[2] * 160**2 > 1.15 * expected[0] * 15.9**2  # the edges matter here
    np.testing.assert_allclose(noise[:9], expected, rtol=0.1)


def test_the_command_keeps_all_but_the_old_covariances_labels(measured, tmp_path):
    _, vector = measured
    vector = replace(vector, metadata=vector.metadata | {"n_mocks": 9, "note": "Zoë's $run"})
    options = {"kappa": {"nside": 1024, "noise": 5e-7}, "params": {"b1": 1}, "figures": True}
    result = run_two_point(tmp_path, vector, **options)
    assert "18 simulated rows" in result.output
    written = read_vector(tmp_path / "out.fits")
    assert (written.metadata["covariance"], resamplings(written)) == ("analytic", None)
    assert set(vector.metadata) - set(written.metadata) == {"n_mocks", "n_patches"}
    assert written.metadata["note"] == "Zoë's $run"
    assert written.rows == vector.rows
    for name, array in vector.extras.items():
        np.testing.assert_array_equal(written.extras[name], array)
    Gaussian(written)
    assert (tmp_path / "out_covariance.png").read_bytes().startswith(b"\x89PNG")

    recorded = Survey(**json.loads(written.metadata["covariance_settings"]))
    again = analytic_covariance(written, recorded).total
    np.testing.assert_allclose(again, written.covariance, rtol=1e-6)
    assert "--overwrite" in run_two_point(tmp_path, vector, **options).output


@pytest.mark.parametrize(
    ("extras", "options", "message"),
    [
        ({"source_coverage": 0.5}, {}, "cover only 50% of the mask"),
        ({"sources_in_mask": 0.6}, {}, "only 60% of their area in the mask"),
        ({}, {"kappa": {"nside": 256, "noise": 5e-7}}, "measured on a map of nside 1024"),
        ({}, {"kappa": {"nside": 1024, "noise": 5e-7, "seed": 1}}, "`seed` is that of"),
        ({}, {"angles": {"n_bins": 3}}, "`angles` would be ignored"),
    ],
)
def test_what_the_measured_file_contradicts_is_refused(
    measured, tmp_path, extras, options, message
):
    _, vector = measured
    vector = replace(vector, extras=vector.extras | {k: np.array([v]) for k, v in extras.items()})
    usual = {"kappa": {"nside": 1024, "noise": 5e-7}, "params": {"b1": 1}}
    assert message in run_two_point(tmp_path, vector, **usual | options).output


def test_the_report_shows_the_jackknife_and_the_mocks_kept_back(measured):
    _, vector = measured
    vector = replace(vector, covariance=4 * vector.covariance)
    parts = {"cosmic": 0.25 * vector.covariance, "noise": 0.75 * np.diag(vector.covariance)}
    figure = report_figure(vector, parts, KeptBack(np.array([15.0, 20.0, 22.0]), 18))
    panels = {axes.get_label(): axes for axes in figure.axes}
    assert "simulated" in figure.get_suptitle()
    np.testing.assert_allclose(panels["parts"].patches[0].get_data().values, 0.25)
    np.testing.assert_allclose(panels["jackknife"].lines[0].get_ydata(), 0.5)
    assert "mean 19.0" in panels["kept back"].get_legend().get_texts()[0].get_text()
    assert len(report_figure(replace(vector, extras={}), parts).axes) == len(figure.axes) - 2


def test_a_mask_gives_the_pairs_of_random_points_and_the_window_of_its_shape():
    mask = round_mask(5, nside=64)
    layout = Layout(two_point_vector(1, 1, edges=True))
    sky, points = MaskedSky(mask), draw_points(mask, 2500, np.random.default_rng(0))
    edges = np.array([10, 20, 50, 160])
    counted = np.histogram(separations(points, points)[2], edges)[0]
    no_edges = len(points) ** 2 / sky.area_sr * np.pi * np.diff((edges * ARCMIN) ** 2)
    np.testing.assert_allclose(sky.pair_fractions(layout), np.tile(counted / no_edges, 6), 0.03)

    def variance(window):
        return window @ (1 / (20 + np.arange(len(window))))

    disc = round_mask(10, nside=128)
    sky = MaskedSky(replace(disc, values=np.ones(len(disc.pixels))))
    assert variance(sky.window) == pytest.approx(variance(disc_window(sky.area_sr)), rel=1.5e-3)


def test_noise_realisations_on_the_full_sky_match_the_sum_over_modes():
    edges = [(100.0, 200.0), (200.0, 400.0)]
    rows = [
        Row(name, (1, 1), a, a, b)
        for name in ("galaxy_cmbkappa", "shear_cmbkappa")
        for a, b in edges
    ]
    vector = replace(two_point_vector(1, 1), rows=tuple(rows), values=np.zeros(4), covariance=None)
    beam = {"fwhm_arcmin": 60, "ell_min": 10, "ell_max": 100}
    options = OPTIONS | {
        "area_deg2": 41253,
        "lens_density_arcmin2": ARCMIN**2,
        "source_density_arcmin2": ARCMIN**2,
        "sigma_e": 1,
        "kappa": {"nside": 16384, "noise": 1e-6, "filter": beam},
        "params": {"b1": 1},
    }
    survey = Survey(**options)
    expected = analytic_covariance(vector, survey).parts["pure noise"]
    power = 1e-6 * np.pad(survey.kappa.filter.tabulate().beam, (9, 0)) ** 2
    sky = MaskedSky(SkyMap.from_ring(np.ones(12)))
    simulated = sky.noise_covariance(Layout(vector), power, 2500, seed=1)
    np.testing.assert_allclose(eigh(simulated, expected)[0], 1, atol=0.1)


def test_cmb_blocks_match_masked_gaussian_simulations(tmp_path):
    code, mask = benchmark("simulations"), round_mask(50, nside=32)
    write_map(mask, tmp_path / "mask.fits", simulated=True)
    edges = np.array([200.0, 350.0, 550.0])
    vector, survey = code["small_case"](tmp_path / "mask.fits", edges, 56)
    samples = code["simulate"](vector, survey, mask, edges, 800)
    kappa = survey.kappa.model_copy(update={"realisations": 1000})
    model = analytic_covariance(vector, survey.model_copy(update={"kappa": kappa})).total
    found = code["compare"](samples, model)
    for name in ("galaxy_cmbkappa", "shear_cmbkappa"):
        np.testing.assert_allclose(found[name], 1, atol=0.1)
    assert found["chi2 per row"] == pytest.approx(1, abs=0.12)
    assert found["slope of cross terms"] == pytest.approx(1, abs=0.2)


def test_point_values_take_the_bins_that_hold_them():
    binned = select_two_point(two_point_vector(edges=True), "gammat", {"gammat": [10, 20]})
    points = select_two_point(two_point_vector(), "gammat", {"gammat": [10, 20]})
    survey = Survey(**OPTIONS, angles={"min_arcmin": 5, "max_arcmin": 40, "n_bins": 3})
    expected, found = (analytic_covariance(vector, survey) for vector in (binned, points))
    np.testing.assert_allclose(found.total, expected.total, rtol=1e-6)
    assert found.attached_to(points).rows == points.rows


@pytest.mark.parametrize(("statistic", "absent"), [("xip", "lenses"), ("wtheta", "sources")])
def test_one_kind_of_galaxy_needs_only_its_own_options(statistic, absent):
    both = select_two_point(two_point_vector(edges=True), statistic)
    both = replace(both, metadata={"description": "Covariance: a guess."})
    alone = replace(both, **{absent: ()})
    own = {
        "xip": ("source_density_arcmin2", "sigma_e"),
        "wtheta": ("lens_density_arcmin2", "params"),
    }
    survey = Survey(**{key: OPTIONS[key] for key in ("area_deg2", "halo_model", *own[statistic])})
    found = analytic_covariance(alone, survey).attached_to(alone)
    expected = analytic_covariance(both, Survey(**OPTIONS)).total
    np.testing.assert_allclose(np.diag(found.covariance), np.diag(expected), rtol=1e-8)
    assert found.metadata["description"].endswith("replaced by: analytic.")


def test_a_noise_table_is_read_as_saved_and_converted_from_deflection(tmp_path):
    vector = select_two_point(two_point_vector(edges=True), "shear_cmbkappa")
    lines = [f"{ell};{8e-7 / max(ell * (ell + 1), 1):.6E}" for ell in range(3000, -1, -1)]
    (tmp_path / "noise.csv").write_text("\r\n".join(["L;N", *lines]), encoding="utf-8-sig")
    kappa = {"nside": 2048, "noise": tmp_path / "noise.csv", "noise_of": "deflection"}
    found, expected = (
        analytic_covariance(vector, Survey(**OPTIONS | more)).total
        for more in ({"kappa": kappa}, {})
    )
    np.testing.assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"area_deg2": None}, "give `area_deg2` or `mask`"),
        ({"area": 3}, "did you mean `area_deg2`"),
        ({"lens_density_arcmin2": 0.02}, "2 bins of lenses, and `lens_density_arcmin2` has 1"),
        ({"sigma_e": -1}, "sigma_e"),
        ({"kappa": None}, "describe that map"),
        ({"kappa": {"nside": 512, "noise": "absent.txt"}}, "no file"),
        ({"kappa": {"nside": 512, "noise": "short.txt"}}, "at least 30 to 3000"),
        ({"kappa": {"nside": 512, "noise": "zero.txt"}}, "0 at l = 100"),
        ({"kappa": {"nside": 512, "noise": 2}}, "steradians"),
        ({"kappa": {"nside": 512, "noise": -1e-7}}, "steradians"),
        ({"kappa": {"nside": 512, "noise": 1e-7, "realisations": 99}}, "need the survey's `mask`"),
        ({"params": {"b1": 1}}, "give a positive b2"),
        ({"params": {"b1": 1, "b2": 1, "Omega_m": 0.3}}, "no parameter Omega_m"),
        ({"params": {"b1": 1, "b2": 1, "H0": 0.7}}, "in km/s/Mpc"),
        ({"params": {"b1": 1, "b2": 1, "As": 2e-9, "sigma8": 0.8}}, "exactly one of"),
        ({"halo_model": True}, "pip install pyccl"),
    ],
)
def test_bad_options_are_named(tmp_path, monkeypatch, changes, message):
    monkeypatch.setattr(halo_model, "find_spec", lambda name: None)
    (tmp_path / "short.txt").write_text("2 1e-7\n2000 1e-7\n")
    (tmp_path / "zero.txt").write_text("2 1e-7\n100 0\n3000 1e-7\n")
    vector = two_point_vector(edges=True).take(range(0, 48, 3))
    result = run_two_point(tmp_path, vector, **OPTIONS | changes)
    assert result.exit_code == 1
    assert message in result.output
    assert not (tmp_path / "out.fits").exists()


def test_unusable_rows_are_refused():
    vector, survey = two_point_vector(), Survey(**OPTIONS)
    coarse = Survey(**OPTIONS, angles={"n_bins": 2})
    edges = np.geomspace(1, 300, 1302)
    many = tuple(Row("xip", (1, 1), edges[i], *edges[i : i + 2]) for i in range(1301))
    for case, options, message in (
        (vector, survey, "give `angles`"),
        (vector, coarse, "overlap"),
        (read_vector(BUNDLED.with_name("sdss_density_split.fits")), survey, "use mocks"),
        (replace(two_point_vector(edges=True), kappa_filter=None), survey, "`kappa.filter`"),
        (replace(vector, rows=many, values=np.zeros(1301), covariance=None), survey, "limit"),
    ):
        with pytest.raises(InputError, match=message):
            analytic_covariance(case, options)


def test_help_loads_no_heavy_library():
    code = "import sys, covariance.cli; print({'numpy', 'pyccl', 'cobaya'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_bundled_file_is_what_its_command_makes_and_fits_its_truth(tmp_path):
    output = tmp_path / "remade.fits"
    assert CliRunner().invoke(main, ["simulate-5x2pt", "-o", output, "--no-figures"]).exit_code == 0
    bundled, remade = read_vector(BUNDLED), read_vector(output)
    errors = np.sqrt(np.diag(bundled.covariance))
    assert Gaussian(bundled).chi2(remade.values) < 4e-4
    assert abs((bundled.covariance - remade.covariance) / np.outer(errors, errors)).max() < 1e-3

    model, truth = get_model(shipped("des_5x2pt")), json.loads(bundled.metadata["truth"])
    point = {name: truth[name] for name in model.parameterization.sampled_params()}
    assert len(only_likelihood(model).vector.rows) == 457 + 56 + 28
    assert np.isfinite(model.logprior(point))
    assert -2 * model.loglike(point, return_derived=False) < 4e-4


@pytest.fixture(scope="module")
def planck(shared):
    folder = shared / "data" / "des_y1_x_planck"
    return {
        "official": shared / OFFICIAL,
        "cross": folder / "xi_desy1xplanck_6x2pt_realdata_20_wA_ref_pp_agr2",
        "noise": folder / "noise_plancksmica.txt",
        "pixel-window": folder / "HPIX1024_pixwin.txt",
    }


def run_planck(inputs, output):
    flags = [f"--{name}={path}" for name, path in inputs.items()]
    return CliRunner().invoke(main, ["des-y1-planck", *flags, "-o", output, "--no-figures"])


def test_the_real_5x2pt_file(shared, planck, tmp_path):
    assert run_planck(planck, tmp_path / "real.fits").exit_code == 0
    joint, official = read_vector(tmp_path / "real.fits"), read_vector(planck["official"])
    assert joint.rows[:457] == official.rows
    assert np.array_equal(joint.values[:457], official.values)
    assert np.array_equal(joint.covariance[:457, :457], official.covariance)
    assert "Planck's, not the SPT+Planck" in joint.metadata["description"]
    assert not joint.simulated
    Gaussian(joint)

    # A wrong sign, order, filter or noise would show in one of these.
    fit = benchmark("des")["amplitude_fit"]
    for statistic in ("galaxy_cmbkappa", "shear_cmbkappa"):
        found = fit(select_two_point(joint, statistic))
        assert 0.01 < found["p"] < 0.99
        assert abs(found["amplitude"] - 1) < 2 * found["error"] < 0.4

    cuts = yaml.safe_load((YAML / "shared" / "des_y1_cuts.yaml").read_text())
    (mask,) = planck["cross"].parent.glob("*.mask")
    reference = load(shared, "two_point")
    every_row, params = two_point_case(shared, reference, reference["points"][0])
    kept = matching_rows(every_row, select_two_point(joint, None, cuts))
    assert kept == np.flatnonzero(np.loadtxt(mask)[:1080, 1]).tolist()
    assert {name: des_y1.DES_Y1.params.get(name, 0) for name in params} == params


@pytest.mark.parametrize(
    ("option", "wrong", "message"),
    [
        ("cross", "*.mask", "not its mask"),
        ("cross", "noise*", "1094 rows"),
        ("noise", "HPIX*", "not Planck's deflection noise"),
        ("pixel-window", "noise*", "falls from 1"),
        ("official", "../samples/ngmix_3z.fits", "with 5 and 4"),
    ],
)
def test_swapped_inputs_are_named(planck, tmp_path, option, wrong, message):
    (path,) = planck["cross"].parent.glob(wrong)
    result = run_planck(planck | {option: path}, tmp_path / "real.fits")
    assert message in result.output
    assert path.name in result.output


def test_the_3x2pt_block_matches_the_official_covariance(shared):
    code, official = benchmark("des"), read_vector(shared / OFFICIAL)
    ours = analytic_covariance(official, des_y1.DES_Y1).total
    for ratios in code["error_ratios"](official, ours).values():
        assert np.median(ratios) == pytest.approx(1, abs=0.12)
    theirs, found = code["fisher_errors"](official, [official.covariance, ours])
    np.testing.assert_allclose(found, theirs, rtol=0.1)
