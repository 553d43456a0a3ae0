"""The order, roles and names of SACC tracers, and the units and metadata beside them."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import sacc
from builders import assert_same, configuration, gaussian_nz, prediction, two_point_vector

from cobaya_tools.simulate import simulate
from lensplit.errors import InputError
from lensplit.formats.bundled import BUNDLED
from lensplit.formats.fingerprint import fingerprint
from lensplit.formats.reader import read_vector
from lensplit.formats.sacc_file import write_sacc
from lensplit.formats.summary import summarise
from lensplit.vector.cuts import select_two_point
from lensplit.vector.rows import STATISTICS

NEAR, FAR = gaussian_nz(0.3, 0.1), gaussian_nz(0.9, 0.1)
PLANE = (np.array([1099.0, 1100, 1101]), np.array([0.0, 1, 0]))
THETA = np.array([10.0, 30, 90])
STORED = Path(__file__).parent.parent / "stored"


@pytest.fixture
def write(tmp_path):
    def write(rows, tracers, quantities=None, theta=THETA, metadata=(), **tags):
        content = sacc.Sacc()
        for name, nz in tracers.items():
            content.add_tracer("NZ", name, *nz, quantity=(quantities or {}).get(name, "generic"))
        for statistic, *names in rows:
            for angle in theta:
                kind = STATISTICS[statistic].sacc_type
                content.add_data_point(kind, names, 1e-5, theta=angle, **tags)
        content.add_covariance(np.full(len(content), 1e-10))
        content.metadata.update(metadata)
        content.save_fits(str(tmp_path / "theirs.fits"), overwrite=True)
        return tmp_path / "theirs.fits"

    return write


@pytest.mark.parametrize(
    ("pair", "lens", "more_rows", "quantities"),
    [
        (("a", "b"), "b", [], {}),
        (("lensfit_0", "boss"), "boss", [], {}),
        (("lens0", "src0"), "lens0", [], {}),
        (("a", "b"), "a", [], {"b": "galaxy_shear"}),
        (("src0", "lens0"), "src0", [], {"src0": "galaxy_density"}),
        (("a", "b"), "a", [("wtheta", "a", "a")], {}),
        (("a", "b"), "a", [("xim", "b", "b")], {}),
        (("a", "b"), "a", [("galaxy_cmbkappa", "k", "a")], {}),
    ],
)
@pytest.mark.parametrize("lens_nz", [NEAR, FAR])
def test_a_role_is_the_one_that_the_file_states(write, pair, lens, more_rows, quantities, lens_nz):
    tracers = {name: lens_nz if name == lens else gaussian_nz(0.6, 0.1) for name in pair}
    path = write([("gammat", *pair), *more_rows], tracers | {"k": PLANE}, quantities)
    found = read_vector(path)
    assert (found.names["lens"], len(found.sources)) == ([lens], 1)
    np.testing.assert_array_equal(found.lenses, [lens_nz])


def test_lenses_behind_their_sources_are_pointed_out(write, caplog):
    read_vector(write([("gammat", "a", "b")], {"a": NEAR, "b": FAR}))
    assert "b holds the lenses" in caplog.text


@pytest.mark.parametrize("pair", [("t0", "t1"), ("t1", "t0")])
def test_the_cmb_as_a_distribution_at_last_scattering(write, pair):
    path = write([("shear_cmbkappa", *pair)], {"t0": PLANE, "t1": FAR})
    for found in (read_vector(path), read_vector(path, source_nz=path)):
        np.testing.assert_array_equal(found.sources, [FAR])
        assert found.kappa_filter is None


def test_tracers_are_written_as_firecrown_reads_them(tmp_path):
    write_sacc(two_point_vector(1, 1), tmp_path / "a.fits")
    content = sacc.Sacc.load_fits(str(tmp_path / "a.fits"))
    assert {p.data_type: p.tracers for p in content.data if len(set(p.tracers)) == 2} == {
        "galaxy_shearDensity_xi_t": ("src0", "lens0"),
        "cmbGalaxy_convergenceDensity_xi": ("cmbkappa", "lens0"),
        "cmbGalaxy_convergenceShear_xi_t": ("cmbkappa", "src0"),
    }
    cmb = content.tracers["cmbkappa"]
    assert (cmb.tracer_type, cmb.quantity) == ("Map", "cmb_convergence")
    assert cmb.metadata == {"z_lss": 1100}
    assert content.metadata["lensplit_format"] == 1


@pytest.mark.parametrize(
    ("path", "digest"),
    [
        (STORED / "0.2.0/measured/two_point.fits", "9f7fe27a09f64e09"),
        (BUNDLED / "des_5x2pt.fits", "eef5f410b29574db"),
        (BUNDLED / "sdss_density_split.fits", "d831e404c569f093"),
    ],
)
def test_files_of_earlier_releases_keep_their_fingerprints(tmp_path, path, digest):
    write_sacc(vector := read_vector(path), tmp_path / "again.fits")
    assert fingerprint(vector) == fingerprint(read_vector(tmp_path / "again.fits")) == digest


@pytest.mark.filterwarnings("ignore:You are using an older SACC")
def test_des_y1_puts_its_lenses_first(shared, tmp_path):
    path = shared / "data/des_y1_3x2pt/des_y1_3x2pt_sacc_data.fits"
    whole = read_vector(path)
    assert fingerprint(whole) == "a9ef18c97bd4b93e"
    content = sacc.Sacc.load_fits(str(path))
    content.keep_selection(STATISTICS["gammat"].sacc_type)
    content.save_fits(str(tmp_path / "a.fits"))
    assert_same(read_vector(tmp_path / "a.fits"), select_two_point(whole, "gammat"))


@pytest.mark.parametrize(
    ("cuts", "version"),
    [({}, 1), ({"statistics": "xip"}, 2), ({"statistics": "wtheta"}, 2), ({"source_bins": [2]}, 2)],
)
def test_unused_tracers_keep_their_names_roles_and_numbers(tmp_path, cuts, version):
    names = {"lens": ["lens_9", "lens_10"], "src": ["blue", "red"], "cmbkappa": ["ck"]}
    vector = select_two_point(replace(two_point_vector(), names=names), **cuts)
    write_sacc(vector, tmp_path / "a.fits")
    assert_same(found := read_vector(tmp_path / "a.fits"), vector)
    assert (found.names["lens"], found.names["src"]) == (names["lens"], names["src"])
    assert found.metadata["lensplit_format"] == version


@pytest.mark.parametrize("names", [["b", "a"], ["é1", "é2"], ["src0", "src1"], ["one"]])
def test_names_that_would_not_read_back_give_way_to_ours(tmp_path, names):
    write_sacc(vector := replace(two_point_vector(), names={"lens": names}), tmp_path / "a.fits")
    assert_same(found := read_vector(tmp_path / "a.fits"), vector)
    assert found.names["lens"] == ["lens0", "lens1"]


def test_a_simulated_file_suits_the_configuration_that_made_it(write, tmp_path):
    rows, tracers = [("xip", "wl", "wl"), ("gammat", "wl", "gc")], {"wl": FAR, "gc": NEAR}
    info = configuration(two_point_vector(), tmp_path, statistics=["xip"], theta_unit="deg")
    info["params"] |= {"b1": 1.5, "dz_lens1": 0, "dz_src1": 0, "m1": 0}
    options = info["likelihood"]["likelihoods.TwoPoint"]
    options |= {"theta_min": 5, "data_file": str(write(rows, tracers, theta=THETA / 60))}
    write_sacc(simulated := simulate(info), tmp_path / "simulated.fits")
    options["data_file"] = str(tmp_path / "simulated.fits")
    assert_same(prediction(info), simulated)


@pytest.mark.parametrize(("unit", "per_arcmin"), [("arcsec", 60), ("degrees", 1 / 60)])
def test_the_unit_in_a_provenance_is_applied_once(write, tmp_path, unit, per_arcmin):
    metadata = {"provenance/config/sep_units": unit}
    path = write([("xip", "a", "a")], {"a": FAR}, theta=THETA * per_arcmin, metadata=metadata)
    write_sacc(read_vector(path), tmp_path / "again.fits")
    for found in (read_vector(path), read_vector(tmp_path / "again.fits")):
        np.testing.assert_allclose([row.theta for row in found.rows], THETA)
        assert not metadata.keys() & found.metadata.keys()


@pytest.mark.parametrize(
    ("ends", "plausible"),
    [
        *[(ends, True) for ends in ([2.5, 250], [0.5, 300], [2.5, 900], [40, 250])],
        *[(ends, False) for ends in ([150, 9000], [30, 600], [3, 1800], [0.04, 25])],
    ],
)
def test_unlabelled_angles_must_be_plausible_as_arcmin(write, ends, plausible):
    path = write([("xip", "a", "a")], {"a": FAR}, theta=ends)
    if not plausible:
        with pytest.raises(InputError, match=r"no unit.*`theta_unit`"):
            read_vector(path)
    found = read_vector(path, theta_unit=None if plausible else "arcmin")
    assert [row.theta for row in found.rows] == ends


def test_a_tabulated_window_needs_bin_edges(write):
    window = sacc.Window(np.arange(5.0, 100), np.ones(95))
    layout = [("xip", "a", "a")], {"a": FAR}
    with pytest.raises(InputError, match=r"tabulated window.*theta_min"):
        read_vector(write(*layout, window=window))
    found = read_vector(write(*layout, window=window, theta_min=5, theta_max=100))
    assert found.rows[0].theta_max == 100


@pytest.mark.parametrize(
    "entry",
    [
        *[{"n_quantiles": value} for value in (10**8, 2.5, 2)],
        *[{"n_mocks": value} for value in (-5, "many", True, np.inf)],
        *[{"n_patches": 10**12}, {"mean_count": -1.0}, {"aperture_arcmin": "20'"}],
        *[{"area_deg2": 5e4}, {"simulated": "partly"}, {"lensplit_format": "new"}],
        {"theta_unit": "deg", "sep_units": "arcmin"},
    ],
    ids=str,
)
def test_impossible_metadata_is_refused_by_name(write, entry):
    path = write([("split_shear", "a", "b")], {"a": NEAR, "b": FAR}, metadata=entry, quantile=3)
    with pytest.raises(InputError, match=rf"theirs\.fits(?s:.*){next(iter(entry))}"):
        read_vector(path)


def test_flags_spelt_as_text(write):
    metadata = {"simulated": "False", "blinded": "True"}
    found = read_vector(path := write([("xip", "a", "a")], {"a": FAR}, metadata=metadata))
    assert (found.simulated, found.blinded_by_survey) == (False, True)
    assert "a BLINDED data vector" in summarise(path)


@pytest.mark.parametrize("group", ["tracer", "covariance", "data"])
def test_a_size_that_hdf5_declares_is_refused_unread(tmp_path, group):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file["sacc_hdf5_version"] = [2]
        file.create_dataset(f"{group}/huge", shape=(10**12,), dtype=float, chunks=(10,))
    with pytest.raises(InputError, match=r"has 1000000000000 .* the limit is"):
        read_vector(tmp_path / "a.hdf5")
