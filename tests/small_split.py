"""A small simulated density-split survey with wide apertures, whose mocks take little time."""

from dataclasses import replace

import healpy as hp
import numpy as np
import yaml

from covariance.split.settings import MockSettings
from lensplit.formats.sacc_file import write_sacc
from lensplit.formats.sky_map import SkyMap, write_map
from lensplit.inference.gaussian import Gaussian
from lensplit.surveys import SPLIT_SURVEYS
from lensplit.vector.cuts import select_density_split
from measurement.results import split_rows

EDGES = np.geomspace(50, 200, 7)  # the first two bins lie inside the aperture


def holey_mask(radius_deg=14, frame="equatorial"):
    """A disc across RA = 0, with some pixels partly or fully masked."""
    centre = hp.ang2vec(0, -60, lonlat=True)
    pixels = np.sort(hp.query_disc(128, centre, np.radians(radius_deg), nest=True))
    fractions = np.random.default_rng(0).choice([0.6, 1.0], len(pixels), p=[0.1, 0.9])
    return SkyMap(128, pixels, fractions, frame)


def data_vector(n_sources=2, mean_count=60.0):
    """Rows with a jackknife covariance, as if measured."""
    layout, rows = SPLIT_SURVEYS["des"].layout(), split_rows(n_sources, 3, EDGES)
    jackknife = np.diag(np.arange(1.0, len(rows) + 1))
    return replace(
        layout,
        rows=rows,
        values=np.arange(len(rows)) / 7,
        covariance=jackknife,
        sources=layout.sources[3 - n_sources :],
        metadata={"aperture_arcmin": 80.0, "mean_count": mean_count, "n_quantiles": 3, "nside": 128}
        | {"unpublished": True, "covariance": "jackknife", "n_patches": 30},
        extras={"jackknife_covariance": jackknife, "p_count": np.ones(4)},
    )


def chi2(vector, difference):
    """Of a change in every row, under the likelihood's default cuts and with no floor."""
    return Gaussian(select_density_split(replace(vector, values=difference))).chi2(0.0)


def configure(folder, /, vector=None, sky=None, **options):
    """Write the survey and a configuration of its mocks, and return the path of that."""
    vector = vector or data_vector()
    write_sacc(vector, folder / "data.fits", overwrite=True)
    write_map(sky or holey_mask(), folder / "mask.fits", simulated=True, overwrite=True)
    noise = {"sources_per_arcmin2": [0.05] * len(vector.sources), "sigma_e": 0.02}
    defaults = {
        "data": "data.fits",
        "mask": "mask.fits",
        "shape_noise": noise,
        "output": "out.fits",
    }
    defaults |= {"n_mocks": 8, "n_kept_back": 2, "figures": False}
    options["params"] = {"b": 1.54} | options.get("params", {})
    (folder / "mocks.yaml").write_text(yaml.safe_dump(defaults | options))
    return folder / "mocks.yaml"


def settings_of(folder, /, *args, **options):
    return MockSettings.read(configure(folder, *args, **options))
