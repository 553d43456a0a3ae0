"""Redshift distributions in every layout, and what `lensplit info` finds in a text table."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from builders import two_point_vector
from twopoint_writer import write_twopoint

from lensplit.errors import InputError
from lensplit.formats.catalogue import read_chunks
from lensplit.formats.distributions import nz_fault
from lensplit.formats.nz_file import NzFile, read_nz
from lensplit.formats.reader import read_vector
from lensplit.formats.sacc_file import write_sacc
from lensplit.formats.summary import summarise
from lensplit.vector.data import Nz

Z = np.arange(0.025, 2, 0.05)
SHAPE = np.exp(-((Z - 0.7) ** 2) / 0.05)
COUNTS = np.round(5000 * SHAPE)
LOW, HIGH = Z - 0.025, Z + 0.025


def read(path):
    (found,) = read_nz(NzFile(file=path), "src", {1})
    return found


@pytest.mark.parametrize(
    ("head", "columns"),
    [
        ("# z_low bin1", [LOW, SHAPE]),
        ("Our sources\nZMIN n(z)\n# unit unit", [LOW, SHAPE]),
        ("# z_high 1", [HIGH, SHAPE]),
        ("nz z_low", [SHAPE, LOW]),
        ("# z_mid z_low z_high n", [Z, LOW, HIGH, SHAPE]),
        ("# z_high n z_low", [HIGH, SHAPE, LOW]),
        ("# z z_low", [Z, SHAPE]),
        ("# z_low = 0.2\n# z_max 3", [Z, SHAPE]),
    ],
)
def test_named_redshift_columns(tmp_path, head, columns):
    np.savetxt(tmp_path / "nz.txt", np.transpose(columns), header=head, comments="")
    np.testing.assert_allclose(read(tmp_path / "nz.txt"), [Z, SHAPE])


def test_bins_out_of_order_need_a_choice_of_columns(tmp_path):
    (path := tmp_path / "nz.csv").write_text("z_low,bin2,bin1,\n0,1,3,\n1,2,4,\n")
    with pytest.raises(InputError, match=r"order \[2, 1\].*columns"):
        read_nz(NzFile(file=path), "src", {2})
    first, _ = read_nz(NzFile(file=path, columns=[3, 2]), "src", {2})
    np.testing.assert_array_equal(first, [[0.5, 1.5], [3, 4]])


@pytest.mark.parametrize("head", ["z_edge n", "z_low and then one column for each bin"])
def test_an_edge_that_is_not_placed_is_refused(tmp_path, head):
    np.savetxt(tmp_path / "nz.txt", np.c_[LOW, SHAPE], header=head)
    with pytest.raises(InputError, match=head[:5]):
        read(tmp_path / "nz.txt")


@pytest.mark.parametrize(
    "edges", [{"Z_LOW": LOW}, {"Z_HIGH": HIGH}, {"Z_LOW": LOW, "Z_HIGH": HIGH}]
)
def test_a_fits_table_without_centres(tmp_path, edges):
    Table(edges | {"BIN1": SHAPE}).write(tmp_path / "nz.fits")
    np.testing.assert_allclose(read(tmp_path / "nz.fits"), [Z, SHAPE])


@pytest.mark.parametrize("mark", [-1, -9.99, -99, -9999, -1.6375e30, 99999, 1e30])
@pytest.mark.parametrize("scale", [1, 1e-3])
def test_marks_for_missing_values_are_found(mark, scale):
    assert "missing value" in nz_fault(Nz(Z, np.where(COUNTS > 0, scale * COUNTS / 4, mark)))


def test_one_mark_among_large_counts_and_marks_that_were_normalised():
    assert "-99 at z = 1.975" in nz_fault(Nz(Z, np.append(100 * COUNTS[:-1], -99)))
    assert "missing value" in nz_fault(Nz(Z, np.where(COUNTS > 0, COUNTS, -999) / COUNTS.sum()))


@pytest.mark.parametrize("peak", [1, 300, 5000])
@pytest.mark.parametrize("noise", [0.01, 0.1])
def test_noise_below_zero_passes(peak, noise):
    draws = peak * (SHAPE + noise * np.random.default_rng(0).normal(size=(300, len(Z))))
    assert not any(nz_fault(Nz(Z, nz)) for nz in np.round(draws, 3 if peak == 1 else 0))


@pytest.mark.parametrize("write", [write_sacc, write_twopoint])
def test_a_mark_is_refused_in_every_container(tmp_path, write):
    marked = Nz(Z, np.where(COUNTS > 0, COUNTS, -99))
    write(replace(two_point_vector(1, 1), sources=(marked,)), tmp_path / "a.fits")
    np.savetxt(tmp_path / "a.txt", np.transpose(marked))
    for reader, name in ((read_vector, "a.fits"), (read, "a.fits"), (read, "a.txt")):
        with pytest.raises(InputError, match=rf"{name}.* holds -99 at z"):
            reader(tmp_path / name)


def test_a_file_of_distributions_is_taken_at_its_word(tmp_path):
    vector = replace(two_point_vector(1, 1), names={"lens": ["shear_a"], "src": ["lens_b"]})
    write_sacc(vector, tmp_path / "a.fits")
    np.testing.assert_array_equal(read(tmp_path / "a.fits"), vector.sources[0])


@pytest.mark.parametrize(
    "text",
    [
        "# ra dec e1\n30.0 1.0 0.1\n31.0 2.0 0.2\n",
        "Our shear catalogue\nra dec e1\n30.0 1.0 0.1\n\n31.0 2.0 0.2 # last\n",
        "Release 2 of 2027\n#ra dec e1\n# deg deg none\n# --- --- ---\n30 1 nan\n31 2 0.2",
        '\ufeffShears,,\r\n"ra","dec","e1"\r\n30.0,1.0,\r\n,,\r\n31.0,2.0,0.2\r\n',
        "# made with care\nra\tdec\te1\n30.0\t1.0\t\n31.0\t2.0\t\n",
    ],
)
def test_info_shows_what_a_measurement_reads(tmp_path, text):
    (path := tmp_path / "a.txt").write_text(text, encoding="utf-8")
    assert next(read_chunks(path, ["ra", "dec", "e1"]))["ra"].tolist() == [30, 31]
    assert summarise(path).endswith("text: 2 rows of ra, dec, e1")


def test_info_takes_no_title_and_no_value_for_a_name(tmp_path):
    (tmp_path / "a.txt").write_text("# Our n(z) of 2027\n0.1 2\n0.2 3\n")
    assert summarise(tmp_path / "a.txt").endswith("2 rows of 2 unnamed columns")
