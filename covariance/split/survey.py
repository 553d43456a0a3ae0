"""What mocks need to know of a survey: its rows, its mask, and the weight of its sources."""

from dataclasses import replace
from typing import NamedTuple

import healpy as hp
import numpy as np

from covariance.split.settings import MAX_LMAX, MockSettings, ShapeNoise
from lensplit.arrays import Array, Indices
from lensplit.errors import InputError
from lensplit.formats.cuts import split_settings
from lensplit.formats.rows import DENSITY_SPLIT
from lensplit.formats.sky_map import SkyMap
from lensplit.formats.vector import DataVector
from lensplit.units import ARCMIN
from measurement.footprint import read_footprint, read_fractions
from measurement.parallel import SERIAL, Team
from measurement.results import read_all_sources
from measurement.samples import Sources
from measurement.settings import DensitySplitSettings
from measurement.sphere import count_around_pixels

MAX_SOURCE_BINS = 20
MAX_TRACERS = 200_000_000
_LMAX_TIMES_ARCMIN = 1024 * 20
_MASK_NSIDE = 512


class SourceMap(NamedTuple):
    """One source bin in the RING ``pixels`` that hold some of it.

    ``weight`` is the sum of w, and ``variance`` that of one component of the sum of w e once each
    galaxy is turned by a random angle. ``sigma_e`` is the dispersion of one component of e.
    """

    pixels: Indices
    weight: Array
    variance: Array
    sigma_e: float

    @property
    def effective_number(self) -> float:
        """The number of sources of equal weight that have the same shape noise."""
        return float((self.weight.sum() * self.sigma_e) ** 2 / self.variance.sum())


class MockSurvey(NamedTuple):
    """The rows to simulate, the coverage of the tracers, the sources, and the resolution."""

    vector: DataVector
    coverage: SkyMap
    sources: list[SourceMap]
    max_masked_fraction: float
    nside_lines: int  # of the data's lines of sight
    lmax: int

    @property
    def nside(self) -> int:
        """The resolution of the fields and of the sources."""
        return field_nside(self.lmax)

    @property
    def fine_lmax(self) -> int:
        """The last multipole of mock catalogues, and of the few mocks that give small scales."""
        return min(3 * self.lmax, 2 * MAX_LMAX)

    @property
    def tracers_per_deg2(self) -> float:
        """The density that gives the mean count of the data, after Bernoulli masking."""
        aperture, mean_count, _ = split_settings(self.vector)
        disc = 4 * np.pi * np.degrees(np.sin(aperture * ARCMIN / 2)) ** 2
        return mean_count / (disc * (1 - self.max_masked_fraction))

    @property
    def edges_arcmin(self) -> Array:
        """The edges of the angular bins."""
        return bin_edges(self.vector)


def field_nside(lmax: int) -> int:
    """Return the coarsest grid on which fields can be analysed up to ``lmax``."""
    return 1 << ((lmax - 1) // 2).bit_length()


def bin_edges(vector: DataVector) -> Array:
    """Return the edges [arcmin] of the shear's bins, which may meet but not overlap."""
    bins = sorted({(row.theta_min, row.theta_max) for row in vector.rows if row.theta})
    edges = np.unique(bins or [(20.0, 40.0)])  # any bin will do for counts alone
    if edges[0] == 0 or any(np.diff(edges.searchsorted(pair)) != 1 for pair in bins):
        raise InputError(
            f"{vector.origin} has shear rows without the tags theta_min and theta_max, or with "
            "bins that overlap; give every quantile and source bin the same edges."
        )
    return edges


def polar_cap(area_deg2: float, nside: int = _MASK_NSIDE) -> SkyMap:
    """Return a round footprint at the pole, where it spans the fewest rings and m."""
    n_pixels = round(area_deg2 / hp.nside2pixarea(nside, degrees=True))
    return SkyMap(nside, np.sort(hp.ring2nest(nside, np.arange(n_pixels))), np.ones(n_pixels))


def pixels_near(coverage: SkyMap, nside: int, margin_deg: float) -> Indices:
    """Return the sorted equatorial NEST pixels that cover a map and a margin around it."""
    coarse, grid = coverage.at_nside(min(coverage.nside, 128)), min(nside, 128)
    reach = np.radians(margin_deg) + hp.max_pixrad(coarse.nside) + hp.max_pixrad(grid)
    near = count_around_pixels(grid, np.arange(12 * grid**2), *coarse.centres(), reach) > 0
    pixels = np.sort(hp.ring2nest(grid, np.flatnonzero(near)))
    return SkyMap(grid, pixels, np.ones(len(pixels), dtype=np.float32)).at_nside(nside).pixels


def catalogue_map(galaxies: Sources, nside: int) -> SourceMap:
    """Sum a catalogue in pixels."""
    index = hp.ang2pix(nside, galaxies.ra, galaxies.dec, lonlat=True)
    weight = np.bincount(index, galaxies.weight)
    variance = np.bincount(index, np.abs(galaxies.weight * galaxies.shear) ** 2) / 2
    pixels = np.flatnonzero(weight.astype(np.float32) > 0)
    return SourceMap(pixels, weight[pixels], variance[pixels], galaxies.sigma_e)


def uniform_maps(fractions: SkyMap, noise: ShapeNoise, n_bins: int, nside: int) -> list[SourceMap]:
    """Spread sources of unit weight evenly over the observed part of each pixel."""
    densities, dispersions = noise.sources_per_arcmin2, noise.sigma_e
    if len(densities) != n_bins or len(dispersions) not in (1, n_bins):
        raise InputError(
            f"There are {n_bins} source bins, but {len(densities)} `sources_per_arcmin2` and "
            f"{len(dispersions)} `sigma_e`; give one for each bin."
        )
    pixels = np.sort(hp.nest2ring(nside, pixels_near(fractions, nside, 0)))
    centres = hp.pix2ang(nside, pixels, lonlat=True)
    seen = fractions.at_nside(min(fractions.nside, nside)).values_at(*centres, missing=0)
    area = seen[seen > 0] * hp.nside2resol(nside, arcmin=True) ** 2
    return [
        SourceMap(pixels[seen > 0], density * area, sigma**2 * density * area, float(sigma))
        for density, sigma in zip(densities, np.broadcast_to(dispersions, n_bins), strict=True)
    ]


def load_survey(settings: MockSettings, team: Team = SERIAL) -> MockSurvey:
    """Read and check everything that the configuration names."""
    measured = DensitySplitSettings.read(settings.measurement) if settings.measurement else None
    vector = _rows_to_simulate(_template(settings, measured), settings.theta_min)
    aperture = split_settings(vector)[0]
    smallest = min(aperture, settings.theta_min or aperture)
    lmax = settings.lmax or min(round(_LMAX_TIMES_ARCMIN / smallest), MAX_LMAX)
    nside, n_bins = field_nside(lmax), len(vector.sources)
    noise = settings.shape_noise
    described = {"max_masked_fraction": 0.2, "nside": 1024}
    if stand_in := settings.survey:
        coverage = fractions = polar_cap(stand_in.area_deg2)
        described["max_masked_fraction"] = stand_in.max_masked_fraction
        noise = ShapeNoise(
            sources_per_arcmin2=list(stand_in.sources_per_arcmin2), sigma_e=[stand_in.sigma_e]
        )
    else:
        mask = measured.mask if measured else settings.mask
        assert mask is not None
        footprint = read_footprint(mask)
        coverage = footprint.coverage
        fractions = read_fractions(mask) if mask.weights else coverage
        described["max_masked_fraction"] = mask.max_masked_fraction
        described["nside"] = measured.nside if measured else 1024
    stated = described if measured else settings.mask.model_fields_set if settings.mask else ()
    for key, value in described.items():
        if (found := vector.metadata.get(key, value)) != value and key in stated:
            raise InputError(
                f"{vector.origin} was measured with {key} = {found}, but the configuration has "
                f"{value}; use the settings that made the file."
            )
        described[key] = found

    if noise:
        sources = uniform_maps(fractions, noise, n_bins, nside)
    elif measured:
        bins = read_all_sources(measured, footprint, team)[0]
        sources = [catalogue_map(source.galaxies, nside) for source in bins]
    else:
        sources = []
    if len(sources) != n_bins:
        raise InputError(
            f"{vector.origin} has {n_bins} source bins, and the configuration describes "
            f"{len(sources)}; give `shape_noise`, or the `measurement` that made the file."
        )
    survey = MockSurvey(
        vector, coverage, sources, described["max_masked_fraction"], int(described["nside"]), lmax
    )
    n_tracers = survey.tracers_per_deg2 * len(coverage.pixels) * coverage.pixel_area_deg2
    if n_tracers > MAX_TRACERS:
        raise InputError(
            f"A mock would hold {n_tracers:.3g} tracers, and the limit is {MAX_TRACERS}; check "
            f"the mask, and `mean_count` in {vector.origin}."
        )
    return survey


def _template(settings: MockSettings, measured: DensitySplitSettings | None) -> DataVector:
    if settings.survey:
        return replace(settings.survey.survey.layout(), origin="`survey`")
    paths = [settings.data] if settings.data else measured.outputs if measured else []
    if len(paths) != 1:
        raise InputError(f"{settings.measurement} makes {len(paths)} files; name one as `data`.")
    if paths[0].resolve() == settings.output.resolve():
        raise InputError(
            f"`output` is the data file {paths[0]}, which would lose its smallest angles; choose "
            "another name."
        )
    return settings.read_data(paths[0])


def _rows_to_simulate(vector: DataVector, theta_min: float | None) -> DataVector:
    """Drop the bins below ``theta_min``, which the mocks do not resolve."""
    if others := [name for name in vector.statistics if name not in DENSITY_SPLIT]:
        raise InputError(f"{vector.origin} holds {others}; mocks need a density-split file.")
    if len(vector.sources) > MAX_SOURCE_BINS:
        raise InputError(
            f"{vector.origin} has {len(vector.sources)} source bins, and the limit is "
            f"{MAX_SOURCE_BINS}; merge some."
        )
    lowest = theta_min or split_settings(vector)[0]
    kept = [i for i, row in enumerate(vector.rows) if not 0 < row.theta < lowest]
    cut = vector.take(kept)
    if cut.statistics != vector.statistics:
        raise InputError(f"{vector.origin} has no shear beyond {lowest:g}'; lower `theta_min`.")
    bin_edges(cut)
    square = (len(vector.rows),) * 2
    matrices = {k: v[np.ix_(kept, kept)] for k, v in vector.extras.items() if v.shape == square}
    return replace(cut, extras=vector.extras | matrices)
