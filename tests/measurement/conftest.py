"""A tiny simulated survey on disk, and independent brute-force sums."""

from types import SimpleNamespace

import healpy as hp
import numpy as np
import pytest
import treecorr
import yaml
from threadpoolctl import threadpool_limits

from measurement.density_split import measure_density_split
from measurement.samples import Scalars, Sources
from measurement.settings import DensitySplitSettings, TwoPointSettings
from measurement.survey_files import write_survey
from measurement.toy_survey import round_mask, toy_survey
from measurement.two_point import measure_two_point


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def survey():
    full = toy_survey(round_mask(5, nside=128), sources_per_bin=1500, tracers_per_deg2=20)
    return full._replace(sources=full.sources[1:])


@pytest.fixture(scope="session")
def files(survey, tmp_path_factory):
    """The survey's folder, and functions that measure it with some options replaced."""
    folder = tmp_path_factory.mktemp("survey")
    common = {"angles": {"min_arcmin": 30, "max_arcmin": 160, "n_bins": 3}, "n_patches": 6}
    paths = write_survey(
        survey,
        folder,
        density_split=common | {"nside": 128, "aperture_arcmin": 60},
        two_point=common | {"randoms_per_lens": 2, "bin_slop": 1, "angle_slop": 0.3},
    )
    split, two_point = (yaml.safe_load(path.read_text()) for path in paths.values())

    def settings(model, options):
        path = folder / "changed.yaml"
        path.write_text(yaml.safe_dump(options))
        return model.read(path)

    return SimpleNamespace(
        folder=folder,
        split_options=split,
        two_point_options=two_point,
        split=lambda **more: measure_density_split(settings(DensitySplitSettings, split | more)),
        two_point=lambda **more: measure_two_point(settings(TwoPointSettings, two_point | more)),
    )


@pytest.fixture(scope="session")
def catalogue():
    def convert(points, weight=None, **more):
        fields = {"k": points.value} if isinstance(points, Scalars) else {}
        if isinstance(points, Sources):
            fields = {"g1": points.shear.real, "g2": points.shear.imag}
        weight = points.weight if weight is None else weight
        return treecorr.Catalog(
            ra=points.ra, dec=points.dec, w=weight, ra_units="deg", dec_units="deg", **fields | more
        )

    return convert


@pytest.fixture(scope="session")
def separations():
    """The angles [arcmin] between two lists of (ra, dec)."""

    def between(first, second):
        a, b = (hp.ang2vec(*p, lonlat=True).reshape(-1, 3) for p in (first, second))
        return 60 * np.degrees(np.arccos(np.clip(a @ b.T, -1, 1)))

    return between


@pytest.fixture(scope="session")
def scatter():
    """Uniform positions within a radius [deg] of any point."""

    def draw(rng, size, ra, dec, radius):
        theta = np.arccos(rng.uniform(np.cos(np.radians(radius)), 1, size))
        local = hp.ang2vec(theta, rng.uniform(0, 2 * np.pi, size))
        centre = hp.ang2vec(ra, dec, lonlat=True)
        east = np.array([-np.sin(np.radians(ra)), np.cos(np.radians(ra)), 0])
        return hp.vec2ang(local @ [east, np.cross(centre, east), centre], lonlat=True)

    return draw
