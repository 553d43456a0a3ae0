"""Files as other pipelines write them."""

import gzip
import logging
from dataclasses import replace

import numpy as np
import pytest
import sacc
from astropy.io import fits
from astropy.table import Table
from builders import (
    CALIBRATIONS,
    COSMOLOGY,
    assert_same,
    configuration,
    lensplit,
    only_likelihood,
    prediction,
    two_point_vector,
)
from cobaya.model import get_model
from twopoint_writer import write_twopoint

from lensplit import Model
from lensplit.errors import InputError
from lensplit.formats.catalogue import read_chunks
from lensplit.formats.reader import read_vector
from lensplit.formats.sacc_file import write_sacc
from lensplit.inference.gaussian import hartlap_factor
from lensplit.vector import data as vectors
from likelihoods.batches import Posterior
from likelihoods.fitting import best_fit, start_from_priors

VECTOR = two_point_vector(edges=True)
RADIAN = np.pi / 10800


def foreign(folder, per_arcmin=1.0, vector=VECTOR):
    """Return SACC content with no trace of lensplit."""
    write_sacc(vector, folder / "ours.fits")
    content = sacc.Sacc.load_fits(str(folder / "ours.fits"))
    content.metadata.clear()
    for point in content.data:
        point.tags = {tag: value * per_arcmin for tag, value in point.tags.items()}
    return content


def write_nz(path, distributions, edges=()):
    z = distributions[0].z
    columns = [z + shift for shift in edges or [0]] + [nz for _, nz in distributions]
    np.savetxt(path, np.transpose(columns))
    return path


@pytest.mark.parametrize("name", ["a.sacc", "a.h5", "a.fits.gz", "a.hdf5.gz", "FITS.sacc"])
def test_both_containers_under_any_name(tmp_path, name):
    content, plain = foreign(tmp_path), tmp_path / "plain"
    (content.save_fits if "fits" in name.lower() else content.save_hdf5)(str(plain))
    pack = gzip.compress if name.endswith(".gz") else bytes
    (tmp_path / name).write_bytes(whole := pack(plain.read_bytes()))
    assert_same(read_vector(tmp_path / name), VECTOR)
    (tmp_path / name).write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match="complete"):
        read_vector(tmp_path / name)


@pytest.mark.parametrize(("unit", "per_arcmin"), [("degrees", 1 / 60), ("rad", RADIAN)])
@pytest.mark.parametrize("place", ["metadata", "tag", "column", "option"])
def test_sacc_angles_in_the_unit_stated(tmp_path, unit, per_arcmin, place):
    content, path = foreign(tmp_path, per_arcmin), tmp_path / "a.fits"
    if place == "metadata":
        content.metadata["theta_unit"] = unit
    for point in content.data if place == "tag" else ():
        point.tags["sep_units"] = unit
    content.save_fits(str(path))
    if place == "column":
        with fits.open(path, "update") as hdus:
            for hdu in (hdu for hdu in hdus if hdu.header.get("SACCTYPE") == "data"):
                hdu.columns["theta"].unit = unit
    found = read_vector(path, theta_unit=unit if place == "option" else None)
    assert_same(found, VECTOR)
    write_sacc(found, tmp_path / "again.fits")
    assert_same(read_vector(tmp_path / "again.fits"), VECTOR)


@pytest.mark.parametrize("per_arcmin", [1 / 60, RADIAN])
def test_degrees_and_radians_are_never_taken_for_arcmin(tmp_path, per_arcmin):
    foreign(tmp_path, per_arcmin).save_fits(str(tmp_path / "a.fits"))
    with pytest.raises(InputError, match=r"states no unit.*`theta_unit`"):
        read_vector(tmp_path / "a.fits")
    assert "Not usable as it is" in lensplit("info", tmp_path / "a.fits").output
    with pytest.raises(InputError, match="states its angles in arcmin"):
        read_vector(tmp_path / "ours.fits", theta_unit="deg")


@pytest.mark.parametrize("edges", [(), (-0.005, 0.005), (-0.005, 0, 0.005)])
def test_text_tables_complete_sacc_tracers_without_redshifts(tmp_path, edges):
    content = foreign(tmp_path)
    for name in ("lens0", "lens1", "src0", "src1"):
        content.tracers[name] = sacc.BaseTracer.make("Misc", name)
    content.save_hdf5(str(tmp_path / "a.hdf5"))
    with pytest.raises(InputError, match="`lens_nz`"):
        read_vector(tmp_path / "a.hdf5")
    found = read_vector(
        tmp_path / "a.hdf5",
        lens_nz=write_nz(tmp_path / "lens.txt", VECTOR.lenses, edges),
        source_nz=write_nz(tmp_path / "source.txt", VECTOR.sources, edges),
    )
    assert found.rows == VECTOR.rows
    np.testing.assert_allclose(found.lenses + found.sources, VECTOR.lenses + VECTOR.sources)


@pytest.mark.parametrize("holder", ["whole.fits", "ours.fits"])
def test_a_likelihood_takes_redshifts_from_another_file(tmp_path, holder):
    options = {"statistics": ["xip", "gammat"], "theta_min": 0}
    info = configuration(VECTOR, tmp_path, COSMOLOGY | CALIBRATIONS, **options)
    expected = prediction(info)
    write_sacc(VECTOR, tmp_path / "ours.fits")
    write_twopoint(VECTOR, tmp_path / "whole.fits", "", 1 / 60)
    with fits.open(tmp_path / "whole.fits") as hdus:
        hdus[:-2].writeto(tmp_path / "bare.fits")
    info["likelihood"]["likelihoods.TwoPoint"] |= {
        "data_file": str(tmp_path / "bare.fits"),
        "theta_unit": "deg",
        "lens_nz": str(tmp_path / holder),
        "source_nz": {"file": str(tmp_path / holder)},
    }
    np.testing.assert_allclose(prediction(info).values, expected.values, rtol=1e-6)


def test_the_wrong_number_of_distributions_is_refused(tmp_path):
    write_sacc(VECTOR, tmp_path / "a.fits")
    table = write_nz(tmp_path / "nz.txt", [*VECTOR.lenses, *VECTOR.sources])
    with pytest.raises(InputError, match=r"has 4 n\(z\).*must give 2.*columns"):
        read_vector(tmp_path / "a.fits", source_nz=table)
    swapped = read_vector(tmp_path / "a.fits", source_nz={"file": table, "columns": [5, 4]})
    np.testing.assert_allclose(swapped.sources, VECTOR.sources[::-1])


def test_each_pair_of_twelve_bins_is_modelled_at_its_own_angles(tmp_path):
    vector = two_point_vector(n_lens=12, n_src=11)
    rows = [r._replace(theta=r.theta * (1 + r.bins[0] / 20 + r.bins[1] / 300)) for r in vector.rows]
    vector = replace(vector, rows=tuple(rows))
    write_twopoint(vector, tmp_path / "a.fits")
    biases = {f"b{n}": 1 + n / 10 for n in range(1, 13)}
    info = configuration(vector, tmp_path, COSMOLOGY | biases, statistics=["gammat"])
    fits.setval(tmp_path / "a.fits", "SIMULATD", value=True)
    info["likelihood"]["likelihoods.TwoPoint"]["data_file"] = str(tmp_path / "a.fits")
    whole = prediction(info)
    for lens, source in ((2, 10), (10, 11)):
        pair = whole.take([i for i, row in enumerate(whole.rows) if row.bins == (lens, source)])
        alone = replace(
            pair,
            rows=tuple(row._replace(bins=(1, 1)) for row in pair.rows),
            lenses=vector.lenses[lens - 1 : lens],
            sources=vector.sources[source - 1 : source],
        )
        expected = prediction(configuration(alone, tmp_path, COSMOLOGY | {"b1": 1 + lens / 10}))
        np.testing.assert_allclose(pair.values, expected.values, rtol=1e-3)


def test_twopoint_statistics_that_we_do_not_model_are_named(tmp_path, caplog):
    write_twopoint(VECTOR, path := tmp_path / "a.fits")
    fits.setval(path, "QUANT2", value="G-R", extname="my_gammat")  # the cross shear
    with caplog.at_level(logging.WARNING):
        found = read_vector(path)
    assert "skipping MY_GAMMAT" in caplog.text
    assert_same(found, VECTOR.take([i for i, r in enumerate(VECTOR.rows) if r[0] != "gammat"]))
    assert "so skipped: MY_GAMMAT" in lensplit("info", path).output


def test_two_cmb_maps_are_refused(tmp_path):
    write_twopoint(VECTOR, path := tmp_path / "a.fits")
    fits.setval(path, "KERNEL_2", value="spt", extname="my_shear_cmbkappa")
    with pytest.raises(InputError, match="CMB maps"):
        read_vector(path)


@pytest.mark.parametrize("container", ["fits", "hdf5"])
def test_too_many_rows_are_refused_before_loading(tmp_path, monkeypatch, container):
    getattr(foreign(tmp_path), f"save_{container}")(str(tmp_path / "a.sacc"))
    monkeypatch.setattr(vectors, "MAX_ROWS", 10)
    monkeypatch.setattr(sacc.Sacc, "load", lambda _: pytest.fail("loaded"))
    with pytest.raises(InputError, match="the limit is 10"):
        read_vector(tmp_path / "a.sacc")


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.hdf5", "a.fits"])
def test_info_lists_the_columns_of_a_catalogue(tmp_path, name):
    options = {"path": "cat"} if name == "a.hdf5" else {}
    Table({"RA": [1.0, 2, 3], "DEC": [4.0, 5, 6]}).write(tmp_path / name, **options)
    assert "3 rows of RA, DEC" in lensplit("info", tmp_path / name).output.replace("cat/", "")


def test_info_shows_no_value_of_unpublished_data(tmp_path):
    outputs = []
    for factor in (1, 2):
        vector = replace(VECTOR, values=factor * VECTOR.values, metadata={"unpublished": True})
        write_sacc(vector, tmp_path / "a.fits", overwrite=True)
        outputs.append(lensplit("info", tmp_path / "a.fits").output)
    assert outputs[0] == outputs[1]
    assert "UNPUBLISHED data vector of 48 rows" in outputs[0]
    assert "lens bins: 2, with mean redshifts 0.300, 0.700" in outputs[0]


def test_info_reads_every_public_sample(shared):
    output = lensplit("info", *sorted((shared / "data/samples").iterdir())).output
    for fact in ("vector of 72 rows", "vector of 500 rows", "4830 rows of", "nside 2048"):
        assert fact in output


def fitted(path, **options):
    """Return a likelihood of a file, and its residuals at the best fit."""
    ranges = {"omegam": (0.15, 0.45), "sigma8": (0.5, 1.1), "H0": (60, 80), "ns": (0.9, 1.05)}
    model = get_model(
        {
            "theory": {"cobaya_theories.Halofit": None, "cobaya_theories.Limber": None},
            "likelihood": {
                "likelihoods.TwoPoint": {"data_file": str(path), "theta_min": 0, **options}
            },
            "params": {p: {"prior": {"min": low, "max": high}} for p, (low, high) in ranges.items()}
            | {name: 0 for name, p in Model(read_vector(path)).nuisances.items() if p.calibration},
        }
    )
    peak = best_fit(Posterior(model), *start_from_priors(model))
    best = prediction(model, **dict(zip(model.prior.params, peak, strict=True)))
    return only_likelihood(model), only_likelihood(model).vector.values - best.values


def test_the_simulated_sample_of_another_code_is_fitted_unedited(shared):
    likelihood, residuals = fitted(shared / "data/samples/simulated_3x2pt_baseline.fits")
    assert np.sum(likelihood.gaussian.whiten(residuals) ** 2) < 0.1  # it has no noise


@pytest.mark.parametrize("table", [None, "NZ_BPZ"])
def test_the_real_shear_sample_is_fitted_unedited(shared, table):
    path = shared / "data/samples/ngmix_3z.fits"
    options = {"source_nz": {"file": str(path), "table": table}} if table else {}
    likelihood, residuals = fitted(path, n_mocks=126, **options)
    assert np.mean(residuals**2 / np.diag(likelihood.vector.covariance)) == pytest.approx(
        1, abs=0.5
    )
    # Its covariance is a noisy one, from mocks whose number the file does not record.
    chi2 = hartlap_factor(126, 72) * np.sum(likelihood.gaussian.whiten(residuals) ** 2)
    assert chi2 == pytest.approx(72, abs=36)
    assert likelihood.chi2_factor < hartlap_factor(126, 72)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.hdf5", "a.fits", "a.fits.gz"])
def test_a_catalogue_that_was_cut_short_is_refused(tmp_path, name):
    table = Table({"ra": np.random.default_rng(0).random(100_000)})
    table.write(path := tmp_path / name, **({"path": "cat"} if name == "a.hdf5" else {}))
    path.write_bytes(path.read_bytes()[:-3000].rstrip())
    with pytest.raises(InputError, match="complete"):
        list(read_chunks(path, ["ra"]))
