"""Simple stand-ins for the surveys, behind the bundled simulated data.

Each n(z) is a smooth curve of our own, with about the mean and width of the real sample.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.stats import lognorm, norm

from lensplit.physics.background import hubble_without_radiation
from lensplit.vector.data import DataVector, Nz
from lensplit.vector.rows import Row

_Z = np.arange(0.005, 3.0, 0.01)


def red_galaxies(z_min: float, z_max: float) -> Nz:
    """Return a constant comoving density in a range of photo-z, blurred by 0.017 (1 + z)."""
    z = np.arange(0.0005, z_max, 0.001)
    dchi = 1 / hubble_without_radiation(z, 0.286, 0.7)
    volume = np.cumsum(dchi) ** 2 * dchi * (z > z_min)
    nz = norm.pdf(_Z[:, None], z, 0.017 * (1 + z)) @ volume
    return Nz(_Z, np.where(nz > 1e-9 * nz.max(), nz / (0.01 * nz.sum()), 0))


def sources(mean: float, width: float) -> Nz:
    """Return a log-normal n(z) of the given mean and standard deviation."""
    spread = 1 + (width / mean) ** 2
    return Nz(_Z, lognorm.pdf(_Z, np.sqrt(np.log(spread)), scale=mean / np.sqrt(spread)))


class SplitSurvey(NamedTuple):
    """A density-split survey. ``sigma_e`` is the shape noise of one component.

    ``nuisances`` holds the true values in its simulated vector, under their Cobaya names.
    """

    area_deg2: float
    mean_count: float
    max_masked_fraction: float
    redshifts: tuple[tuple[float, float], ...]  # mean and width of each source bin
    sources_per_arcmin2: tuple[float, ...]
    sigma_e: float
    nuisances: Mapping[str, float]

    def layout(self) -> DataVector:
        """Return the paper's rows from 20' up, with every quintile, and zeros for values."""
        edges = (5 * 120 ** (np.arange(7, 25) / 24)).tolist()
        rows = [
            Row("split_shear", (1, source + 1), (low * high) ** 0.5, low, high, quantile)
            for source in range(len(self.redshifts))
            for quantile in range(1, 6)
            for low, high in pairwise(edges)
        ]
        rows += [Row("split_counts", (1,), quantile=quantile) for quantile in range(1, 6)]
        return DataVector(
            rows=tuple(rows),
            values=np.zeros(len(rows)),
            lenses=(red_galaxies(0.2, 0.45),),
            sources=tuple(sources(*moments) for moments in self.redshifts),
            metadata={"aperture_arcmin": 20.0, "mean_count": self.mean_count, "n_quantiles": 5},
        )


# The nuisances are the centres of the priors in Gruen et al. (2018), Table 1.
SPLIT_SURVEYS = {
    "des": SplitSurvey(
        1321,
        44.2,
        0.2,
        ((0.526, 0.277), (0.744, 0.250), (0.967, 0.348)),
        (1.52, 1.59, 0.79),
        0.279,
        {"dz_lens": 0.003, "dz_src1": -0.019, "dz_src2": 0.009, "dz_src3": -0.018}
        | {"m1": 0.012, "m2": 0.012, "m3": 0.012, "b_src1": 1.0},
    ),
    # The paper states neither the area nor the source density of SDSS: both are our assumptions.
    "sdss": SplitSurvey(
        7500,
        49.5,
        0.1,
        ((0.520, 0.145),),
        (0.8,),
        0.32,
        {"dz_lens": 0.002, "dz_src1": -0.014, "b_src1": 1.0},
    ),
}
