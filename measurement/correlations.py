"""Two-point estimators on TreeCorr's pair sums, with delete-one jackknife samples.

Each estimator returns samples (see ``jackknife``) along its first axis and angular bins along its
last. A sample leaves out every object of a patch, random points included.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import treecorr

from lensplit.arrays import Array
from measurement.jackknife import assign_patches, leave_one_out, members
from measurement.parallel import SERIAL, Team
from measurement.samples import Points, Scalars, Sources
from measurement.sphere import ARCMIN, unit_vectors

_SIGNALS = {
    "NN": (),
    "NG": ("raw_xi", "raw_xi_im"),
    "NK": ("raw_xi",),
    "KK": ("xi",),
    "KG": ("xi", "xi_im"),
    "GG": ("xip", "xim"),
}
_CHORD_LIMIT_ARCMIN = 300  # up to here the faster straight distance is within 0.03% of the arc


class Patched:
    """A sample divided among the jackknife patches."""

    def __init__(self, points: Points, centres: Array, threads: int = 1) -> None:
        self.points = points = points if points.weight.all() else points.select(points.weight > 0)
        self.kind = (
            "G" if isinstance(points, Sources) else "K" if isinstance(points, Scalars) else "N"
        )
        self.members = members(
            assign_patches(centres, points.ra, points.dec, threads), len(centres)
        )
        self.totals = leave_one_out(
            np.array([points.weight[m].sum(dtype=float) for m in self.members])
        )
        cosines = [
            (unit_vectors(points.ra[m], points.dec[m]) @ centre).min() if len(m) else np.nan
            for m, centre in zip(self.members, centres, strict=True)
        ]
        self.radii = np.arccos(np.clip(cosines, -1, 1))  # NaN for an empty patch

    def catalogue(self, patch: int) -> treecorr.Catalog:
        """Return one patch as TreeCorr takes it."""
        part = self.points.select(self.members[patch])
        fields = {"k": part.value} if isinstance(part, Scalars) else {}
        if isinstance(part, Sources):
            fields = {"g1": part.shear.real, "g2": part.shear.imag}
        return treecorr.Catalog(
            ra=part.ra, dec=part.dec, w=part.weight, ra_units="deg", dec_units="deg", **fields
        )


class Correlation(NamedTuple):
    """Samples (n_signal, 1 + n_patches, n_bin), and the weight and number of pairs."""

    signals: Array
    pair_weights: Array
    pair_counts: Array


@dataclass(frozen=True, eq=False)
class Correlator:
    """Logarithmic angular bins, patch centres, and TreeCorr's tolerances."""

    edges_arcmin: Array
    centres: Array
    bin_slop: float = 0.1
    angle_slop: float = 0.1
    team: Team = SERIAL

    def divide(self, points: Points) -> Patched:
        """Divide a sample among the patches."""
        return Patched(points, self.centres, self.team.threads)

    def _patch_pairs(self, first: Patched, second: Patched) -> Iterator[tuple[int, Array]]:
        apart = np.arccos(np.clip(self.centres @ self.centres.T, -1, 1))
        reach = 1.1 * self.edges_arcmin[-1] * ARCMIN
        close = apart <= first.radii[:, None] + second.radii + reach
        close = np.triu(close) if first is second else close
        for patch in self.team.share(range(len(close))):
            yield patch, np.flatnonzero(close[patch])

    def _sums(self, first: Patched, second: Patched) -> Array:
        """Return the samples of each signal's sum, the weight and the number of pairs."""
        kind, n_bins = first.kind + second.kind, len(self.edges_arcmin) - 1
        pairs = getattr(treecorr, f"{kind}Correlation")(
            min_sep=self.edges_arcmin[0],
            max_sep=self.edges_arcmin[-1],
            nbins=n_bins,
            sep_units="arcmin",
            bin_slop=self.bin_slop,
            angle_slop=self.angle_slop,
            metric="Arc" if self.edges_arcmin[-1] > _CHORD_LIMIT_ARCMIN else "Euclidean",
            num_threads=self.team.threads,
            verbose=0,
        )
        names = (*_SIGNALS[kind], "weight", "npairs")
        # One row for each patch, and a last one for the total.
        sums = np.zeros((len(self.centres) + 1, len(names), n_bins))
        firsts = cache(first.catalogue)
        seconds = firsts if first is second else cache(second.catalogue)
        for i, partners in self._patch_pairs(first, second):
            for j in partners.tolist():
                pairs.clear()
                if first is second and i == j:
                    pairs.process_auto(firsts(i))
                else:
                    pairs.process_cross(firsts(i), seconds(j))
                sums[list({i, j, -1})] += [getattr(pairs, name) for name in names]
        self.team.add_up(sums)
        return leave_one_out(sums[:-1], sums[-1]).swapaxes(0, 1)

    def mean(self, first: Patched, second: Patched) -> Correlation:
        """Average (xi+, xi-) of two shears, (tangential, cross) of one, or a scalar."""
        *signals, weights, counts = self._sums(first, second)
        means = np.array(signals) / np.where(counts > 0, weights, np.nan)
        return Correlation(means, weights[0], counts[0])

    def around(self, lenses: Patched, randoms: Patched, field: Patched) -> Correlation:
        """Average a shear or a scalar around lenses, less the same around random points."""
        signal = self.mean(lenses, field)
        return signal._replace(signals=signal.signals - self.mean(randoms, field).signals)

    def clustering(self, lenses: Patched, randoms: Patched) -> Correlation:
        """Return w = (DD - 2 DR + RR)/RR (Landy & Szalay 1993), with weighted pairs."""
        (dd, dd_counts), (dr, _), (rr, rr_counts) = (
            self._sums(*pair) for pair in ((lenses, lenses), (lenses, randoms), (randoms, randoms))
        )
        ratio = (randoms.totals / lenses.totals)[:, None]
        w = (dd * ratio**2 - dr * ratio) / np.where(rr_counts > 0, rr, np.nan) + 1
        return Correlation(w[None], dd[0], dd_counts[0])
