import logging
import shutil
from dataclasses import replace

import numpy as np
import pytest
import sacc
from builders import assert_same, two_point_vector
from reference_cases import DES_Y1
from twopoint_writer import write_twopoint

from lensplit.errors import InputError
from lensplit.formats.reader import read_vector
from lensplit.formats.sacc_file import write_sacc
from lensplit.formats.text_table import read_numbers
from lensplit.vector.data import Nz


@pytest.fixture
def content(tmp_path):
    write_sacc(two_point_vector(), tmp_path / "clean.fits")
    return sacc.Sacc.load_fits(str(tmp_path / "clean.fits"))


def test_shuffled_rows_and_more_than_ten_bins(tmp_path):
    vector = two_point_vector(n_lens=12, n_src=2, edges=True)
    write_sacc(
        vector.take(np.random.default_rng(0).permutation(len(vector.rows))), tmp_path / "a.fits"
    )
    assert_same(read_vector(tmp_path / "a.fits"), vector)


def test_text_and_extras_survive(tmp_path):
    metadata = {"note": "Gruen's 20\u2032\n= run ", "empty": "", "n_mocks": 960, "json": "json:1"}
    vector = replace(two_point_vector(), metadata=metadata, extras={"table": np.eye(3)})
    write_sacc(vector, tmp_path / "a.fits")
    found = read_vector(tmp_path / "a.fits")
    assert found.metadata.items() >= (metadata | {"lensplit_format": 1}).items()
    np.testing.assert_array_equal(found.extras["table"], np.eye(3))
    np.testing.assert_array_equal(found.kappa_filter, vector.kappa_filter)


def test_nothing_is_overwritten_unless_asked(tmp_path):
    (tmp_path / "a.fits").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        write_sacc(two_point_vector(), tmp_path / "a.fits")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_hdf5_with_other_names_and_the_source_first(content, tmp_path):
    names = {
        "lens0": "red_9",
        "lens1": "red_10",
        "src0": "wl_a1",
        "src1": "wl_a2",
        "cmbkappa": "act",
    }
    for old, new in names.items():
        content.rename_tracer(old, new)
        content.tracers[new].quantity = "generic"
    for point in content.data:
        point.tracers = point.tracers[::-1]
    content.save_hdf5(str(tmp_path / "a.hdf5"))
    assert_same(read_vector(tmp_path / "a.hdf5"), two_point_vector())


def test_a_bin_keeps_its_number_when_an_earlier_one_has_no_rows(tmp_path):
    vector = two_point_vector()
    vector = vector.take([i for i, row in enumerate(vector.rows) if ("lens", 1) not in row.tracers])
    write_sacc(vector, tmp_path / "a.fits")
    assert_same(read_vector(tmp_path / "a.fits"), vector)


def test_other_statistics_are_named_and_skipped(content, tmp_path, caplog):
    for point in content.data[:3]:
        point.data_type = "galaxy_shear_xi_imagPlus"
    content.save_fits(str(tmp_path / "a.fits"))
    with caplog.at_level(logging.WARNING):
        found = read_vector(tmp_path / "a.fits")
    assert_same(found, two_point_vector().take(range(3, len(content.data))))
    assert "galaxy_shear_xi_imagPlus" in caplog.text


@pytest.mark.parametrize(
    ("unit", "per_arcmin"), [("arcmin", 1), ("DEG", 1 / 60), ("radians", np.pi / 10800)]
)
def test_twopoint_files_in_any_unit(tmp_path, unit, per_arcmin):
    vector = two_point_vector(edges=True)
    write_twopoint(vector, tmp_path / "a.fits", unit, per_arcmin)
    assert_same(read_vector(tmp_path / "a.fits"), vector)


def test_an_angle_with_no_unit_is_refused(tmp_path):
    write_twopoint(two_point_vector(), tmp_path / "a.fits", unit="")
    with pytest.raises(InputError, match="TUNIT"):
        read_vector(tmp_path / "a.fits")


def test_a_missing_tracer_is_named(content, tmp_path):
    del content.tracers["src1"]
    content.save_fits(str(tmp_path / "a.fits"))
    with pytest.raises(InputError, match=r"no n\(z\) for source bin 2.*source_nz"):
        read_vector(tmp_path / "a.fits")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda v: v.take([0, 0, 1]), "more than once"),
        (
            lambda v: replace(v, rows=(v.rows[0]._replace(theta=-1.0), *v.rows[1:])),
            "positive angle",
        ),
        (
            lambda v: replace(v, lenses=(Nz(v.lenses[0].z, v.lenses[0].nz * np.nan),) * 2),
            "not finite",
        ),
        (
            lambda v: replace(v, sources=(Nz(v.sources[0].z, v.sources[0].nz * 0),) * 2),
            "no galaxies",
        ),
    ],
)
def test_faulty_content(tmp_path, change, message):
    write_sacc(change(two_point_vector()), tmp_path / "a.fits")
    with pytest.raises(InputError, match=message):
        read_vector(tmp_path / "a.fits")


@pytest.mark.parametrize("fraction", [0, 0.3, 0.97])
def test_a_truncated_file_is_refused(tmp_path, fraction):
    write_sacc(two_point_vector(), tmp_path / "a.fits")
    whole = (tmp_path / "a.fits").read_bytes()
    (tmp_path / "a.fits").write_bytes(whole[: int(fraction * len(whole))])
    with pytest.raises(InputError, match="complete"):
        read_vector(tmp_path / "a.fits")


def test_the_dataset_holds_the_same_data_as_the_sacc_file(shared, packages):
    dataset = read_vector(packages / "data/des_data/DES_1YR_final.dataset")
    official = read_vector(shared / DES_Y1)
    assert [row[:2] for row in dataset.rows] == [row[:2] for row in official.rows]
    np.testing.assert_allclose(dataset.values, official.values, rtol=1e-7)
    padded = np.array(official.sources)  # with zeros
    np.testing.assert_allclose(dataset.sources, padded[..., :351], rtol=1e-5, atol=1e-12)


def test_the_cuts_of_a_dataset_as_a_spreadsheet_saves_them(packages, tmp_path):
    folder = shutil.copytree(packages / "data/des_data", tmp_path / "des")
    cuts, path = folder / "DES_1YR_final_selection.dat", folder / "DES_1YR_final.dataset"
    cuts.write_text("Cuts of 2017\ntype;i;j;min;max\nXIP;2.0;1.0;100;250.0\n")
    assert [row[:2] for row in read_vector(path).rows] == [("xip", (1, 2))] * 4
    cuts.write_text("xip 1 about 2 100 250\nxip 1 1 100 250\n")
    with pytest.raises(InputError, match="line 1"):
        read_vector(path)


def test_a_dataset_names_its_missing_part(packages, tmp_path):
    folder = shutil.copytree(
        packages / "data/des_data", tmp_path / "des", ignore=shutil.ignore_patterns("*_cov.dat")
    )
    with pytest.raises(InputError, match=r"DES_1YR_final_cov\.dat"):
        read_vector(folder / "DES_1YR_final.dataset")


@pytest.mark.parametrize(
    "text",
    [
        "0.1 2\n0.2 3\n",
        "Made with version 1.2\nz,1\n0.1,2\n0.2,3\n",
        "\ufeffMy n(z), 2027\r\n\r\nZ,NZ\r\n0.1,2\r\n,\r\n0.2,3\r\n",
        '"z";"n"\n"0.1";"2"\n0.2;3 # last\n',
        "# z\tn\n 0.1\t2\n\n2e-1\t3.",
    ],
)
def test_text_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "a.txt").write_text(text, encoding="utf-8")
    assert read_numbers(tmp_path / "a.txt").tolist() == [[0.1, 2], [0.2, 3]]


@pytest.mark.parametrize(
    "text",
    [
        "0,1;2\n0,2;3\n",
        "0.1 2\n0.2\n",
        "0.1 2\n0.2 x\n",
        "z,n\nn/a,2.5\n0.2,3\n",
        "z,n\n#DIV/0!,2.5\n0.2,3\n",
        "inf 2\n0.2 3\n",
        "z,n\nabout 0.1,2\n0.2,3\n",
    ],
)
def test_ambiguous_text_names_its_line(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(InputError, match=r"a\.txt, line"):
        read_numbers(tmp_path / "a.txt")
