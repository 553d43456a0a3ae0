"""Covariances and flags of twopoint files, and faults that stop only the fits that they concern."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits
from builders import assert_same, two_point_vector
from twopoint_writer import write_twopoint

from lensplit import Model
from lensplit.errors import InputError
from lensplit.formats.reader import Supplement, read_vector
from lensplit.formats.sacc_file import write_sacc
from lensplit.formats.summary import summarise
from lensplit.inference.gaussian import Gaussian

VECTOR = two_point_vector(edges=True)
XIP = [i for i, row in enumerate(VECTOR.rows) if row.statistic == "xip"]


@pytest.fixture
def edited(tmp_path):
    def edited(change):
        write_twopoint(VECTOR, tmp_path / "clean.fits")
        with fits.open(tmp_path / "clean.fits") as hdus:
            change(hdus)
            hdus.writeto(tmp_path / "a.fits")
        return tmp_path / "a.fits"

    return edited


def add_covariance(hdus, name="COV_JK"):
    hdus.insert(1, fits.ImageHDU(4 * hdus["COVMAT"].data, hdus["COVMAT"].header, name=name))


@pytest.mark.parametrize(
    "change",
    [
        lambda hdus: hdus["COVMAT"].header.remove("COVDATA"),
        lambda hdus: hdus["COVMAT"].header.set("EXTNAME", "COV_ONLY"),
        lambda hdus: [
            hdus[f"my_{n}_cmbkappa"].header.remove("KERNEL_2") for n in ("galaxy", "shear")
        ],
        add_covariance,
    ],
)
def test_layouts_that_the_format_allows(edited, change):
    assert_same(read_vector(edited(change)), VECTOR)


def test_several_covariances_need_one_called_covmat(edited):
    def change(hdus):
        add_covariance(hdus)
        hdus["COVMAT"].name = "COV_GAUSS"

    with pytest.raises(InputError, match=r"COV_JK, COV_GAUSS.*COVMAT"):
        read_vector(edited(change))


@pytest.mark.parametrize(
    ("cards", "tables", "simulated", "blinded"),
    [
        ({"SIMULATD": True, "BLINDED": "F"}, slice(2, 8), True, False),
        ({"SIMULATD": "F", "BLINDED": "add"}, slice(2, 8), False, True),
        ({"SIMULATD": "T", "BLINDED": True}, slice(2, 3), False, True),
        ({"SIMULATD": True}, slice(0, 1), True, False),
    ],
)
def test_flags_are_shown_and_survive_a_write(edited, tmp_path, cards, tables, simulated, blinded):
    path = edited(lambda hdus: [hdu.header.update(cards) for hdu in hdus[tables]])
    write_sacc(replace(read_vector(path), kappa_filter=VECTOR.kappa_filter), tmp_path / "b.fits")
    for file in (path, tmp_path / "b.fits"):
        found, text = read_vector(file), summarise(file)
        assert (found.simulated, found.blinded_by_survey) == (simulated, blinded)
        assert ("SIMULATED" in text, "BLINDED" in text) == (simulated, blinded)


@pytest.mark.parametrize("write", [write_sacc, write_twopoint])
@pytest.mark.parametrize("size", [1e-6, 0.03, 0.5])
def test_only_a_slight_asymmetry_is_averaged(tmp_path, caplog, write, size):
    vector = two_point_vector(n_lens=6, n_src=5)  # more rows than one strip
    errors = np.sqrt(np.diag(vector.covariance))
    uneven = vector.covariance.copy()
    uneven[-1, 1] += size * errors[-1] * errors[1]
    write(replace(vector, covariance=uneven), tmp_path / "a.fits")
    found = read_vector(tmp_path / "a.fits")
    expected = (uneven + uneven.T) / 2 if size == 0.03 else uneven
    np.testing.assert_array_equal(found.covariance, expected)
    assert ("asymmetric by 3%" in caplog.text) == (size == 0.03)
    if size == 0.5:
        with pytest.raises(InputError, match="not symmetric"):
            Gaussian(found)


def test_the_published_covariances_of_kids_and_des_y3(shared):
    Gaussian(read_vector(next((shared / "data/kids1000_xi").glob("*.fits"))))
    path = next((shared / "data/des_y3_shear").glob("*.fits"))
    found = read_vector(path, source_nz={"file": path, "table": "nz_source_des"})
    np.testing.assert_array_equal(found.covariance, fits.getdata(path, "COVMAT")[:400, :400])


def setting(table, column, value):
    return lambda hdus: np.put(hdus[table].data[column], 0, value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda hdus: hdus["my_shear_cmbkappa"].header.set("KERNEL_2", "spt"), "SPT.*`statistics`"),
        (lambda hdus: hdus.pop("nz_lens"), "`lens_nz`"),
        (lambda hdus: hdus["my_wtheta"].header.set("WINDOWS", "TABLE"), "WINDOWS = TABLE"),
        (lambda hdus: hdus["COVMAT"].header.set("NAME_2", "other"), "block of the covariance"),
        (lambda hdus: hdus["my_xim"].columns.change_unit("ANG", ""), "`theta_unit`"),
        (setting("nz_lens", "BIN2", -99), "lens bin 2 holds -99"),
        (setting("my_gammat", "BIN1", 10**9), "which has bins 1 to 2"),
        (setting("my_gammat", "BIN1", 2), "more than once"),
        (setting("my_gammat", "ANG", np.nan), "positive angle"),
        (setting("my_gammat", "VALUE", -999), "missing value"),
    ],
)
def test_a_fault_stops_only_the_rows_that_it_concerns(edited, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        read_vector(path := edited(change))
    assert "Not usable as it is" in summarise(path)
    vector = Supplement().read_for_cuts(path)
    vector.refuse_faults(XIP, ["xip"])
    Model(shear := vector.take(XIP))
    write_sacc(shear, tmp_path / "b.fits")
    found = read_vector(tmp_path / "b.fits")
    assert len(found.lenses) == 2
    assert_same(replace(found, lenses=VECTOR.lenses), VECTOR.take(XIP))
    assert ("lens_nz" in summarise(tmp_path / "b.fits")) == ("lens" in message)


def test_cuts_do_not_hide_rows_of_unknown_angle(edited):
    vector = Supplement().read_for_cuts(edited(setting("my_xim", "ANG", np.nan)))
    with pytest.raises(InputError, match="xim 1,1"):
        vector.refuse_faults(XIP, ["xip", "xim"])


def test_an_absurd_bin_number_allocates_nothing(edited):
    def change(hdus):
        hdus.pop("nz_lens")
        hdus["my_wtheta"].data["BIN1"][0] = 10**12

    with pytest.raises(InputError, match="1000000000000 lens bins, and the limit is"):
        read_vector(edited(change))
