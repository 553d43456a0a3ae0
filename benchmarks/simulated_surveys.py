"""Simulated inputs of DES Y1's size and of larger ones, for the other benchmarks."""

from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from lensplit import surveys
from lensplit.formats.catalogue import write_catalogue
from lensplit.formats.kappa_filter import BeamFilter
from lensplit.formats.sky_map import SkyMap, write_map
from lensplit.vector.blank import blank_vector
from lensplit.vector.data import DataVector, Nz
from measurement.footprint import draw_points
from measurement.samples import Points, Sources
from measurement.settings import Angles
from measurement.toy_survey import round_mask


class Design(NamedTuple):
    """A two-point survey. Densities are per square arcminute."""

    area_deg2: float
    lens_edges: list[float]
    lens_densities: list[float]
    source_moments: list[tuple[float, float]]
    source_densities: list[float]


DES = Design(
    1321,
    [0.15, 0.3, 0.45, 0.6, 0.75, 0.9],
    [0.0134, 0.0343, 0.0505, 0.0301, 0.0089],
    [(0.390, 0.250), (0.526, 0.277), (0.744, 0.250), (0.967, 0.348)],
    [1.496, 1.5189, 1.5949, 0.7949],
)
LSST_LIKE = Design(
    15_000,
    np.linspace(0.2, 1.2, 11).tolist(),
    [0.2] * 10,
    [(z, 0.06 * (1 + z)) for z in (0.25, 0.42, 0.55, 0.68, 0.81, 0.95, 1.12, 1.33, 1.62, 2.1)],
    [2.7] * 10,
)


def disc(area_deg2: float, nside: int = 512) -> SkyMap:
    """Return a round mask with holes, of about this observed area."""
    return round_mask(np.degrees(np.arccos(1 - area_deg2 / 0.95 / 20_626.5)), nside)


def layout(design: Design) -> DataVector:
    """Return the rows of all six statistics in 20 angular bins, with zeros for values."""
    vector = blank_vector(
        theta_edges=Angles().edges.tolist(),
        lenses=[surveys.red_galaxies(*edges) for edges in pairwise(design.lens_edges)],
        sources=[surveys.sources(*moments) for moments in design.source_moments],
        kappa_filter=BeamFilter(fwhm_arcmin=5.4, ell_min=30, ell_max=3000).tabulate(),
    )
    vector.metadata["simulated"] = True
    return vector


def galaxies(design: Design, mask: SkyMap) -> tuple[list[Points], list[Sources]]:
    """Draw unclustered lenses, and sources with weights and shape noise."""
    rng, arcmin2 = np.random.default_rng(2027), 3600 * mask.values.sum() * mask.pixel_area_deg2
    lenses = [draw_points(mask, int(n * arcmin2), rng) for n in design.lens_densities]
    sources = []
    for density in design.source_densities:
        ra, dec, ones = draw_points(mask, size := int(density * arcmin2), rng).columns
        shear = 0.28 * rng.standard_normal(2 * size, np.float32).view(np.complex64)
        sources.append(Sources(ra, dec, ones + rng.random(size, np.float32), shear))
    return lenses, sources


def write_two_point_survey(design: Design, folder: Path) -> None:
    """Write catalogues, maps and ``two_point.yaml``."""
    mask, written = disc(design.area_deg2), {"simulated": True, "overwrite": True}
    kappa = mask.at_nside(2048)
    kappa.values[:] = np.random.default_rng(1).normal(size=len(kappa.values))
    write_map(mask, folder / "mask.fits", **written)
    write_map(kappa, folder / "kappa.fits", **written)
    np.savetxt(folder / "nz.txt", np.transpose(Nz(*surveys.sources(0.7, 0.2))))
    config: dict[str, Any] = {"lenses": [], "sources": [], "mask": "mask.fits", "simulated": True}
    lenses, sources = galaxies(design, mask)
    for kind, samples in (("lenses", lenses), ("sources", sources)):
        for number, sample in enumerate(samples):
            columns = {"ra": sample.ra, "dec": sample.dec, "w": sample.weight}
            entry = {"file": f"{kind}{number}.fits", "weight": "w", "nz": "nz.txt"}
            if isinstance(sample, Sources):
                columns |= {"e1": sample.shear.real, "e2": sample.shear.imag}
                entry["convention"] = "treecorr"
            write_catalogue(columns, folder / entry["file"], **written)
            config[kind].append(entry)
    config["kappa"] = {"file": "kappa.fits", "filter": {"apply": False, "ell_max": 3000}}
    (folder / "two_point.yaml").write_text(yaml.safe_dump(config | {"output": "two_point.fits"}))
