"""Accuracy and speed of the two-point pair sums beside TreeCorr's, on one thread.

The galaxies are simulated, at DES Y1's densities, on a small disc: two source bins, one lens bin
and its randoms. The reference is TreeCorr at a slop of 0.01.
"""

import time
from dataclasses import replace

import click
import numpy as np
from simulated_surveys import DES, disc, galaxies
from threadpoolctl import threadpool_limits

from measurement.correlations import mean
from measurement.footprint import draw_points
from measurement.jackknife import patch_centres
from measurement.pair_sums import Correlator
from measurement.settings import Angles


@click.command(help=__doc__)
@click.option("--area", default=13.0, show_default=True, help="In square degrees.")
def main(area: float) -> None:
    """Compare xi+, xi- and the shear around lenses and randoms, in sigmas of shape noise."""
    threadpool_limits(1)
    mask = disc(area)
    lenses, sources = galaxies(DES, mask)
    randoms = draw_points(mask, 20 * len(lenses[1]), np.random.default_rng(1))
    default = Correlator(Angles().edges, patch_centres(randoms, max(2, round(area / 13))))
    lens, random, first, second = map(default.divide, (lenses[1], randoms, *sources[2:]))
    pairs = [(first, second), (second, second), (lens, first), (random, first)]

    def measure(slop: float, fourier: range) -> tuple[np.ndarray, np.ndarray, float]:
        start = time.process_time()
        sums = replace(default, bin_slop=slop).sums_with(pairs, fourier)
        found = [mean(sums[pair]) for pair in pairs]
        noise = [2**0.5 * 0.28**2] * 2 + [0.28] * 2
        sigmas = [[n / np.sqrt(c.pair_counts)] * 2 for n, c in zip(noise, found, strict=True)]
        return (
            np.array([c.signals[:, 0] for c in found]),
            np.array(sigmas),
            time.process_time() - start,
        )

    exact, sigma, _ = measure(0.01, range(0))
    ours = None
    for label, slop, fourier in (
        ("lensplit", 0.1, default.fourier_bins(pairs)),
        *(("TreeCorr", slop, range(0)) for slop in (1, 0.1, 0.05, 0.02)),
    ):
        values, _, cpu = measure(slop, fourier)
        ours, error = ours or cpu, np.sqrt(np.mean(((values - exact) / sigma) ** 2))
        print(
            f"{label}, bin_slop {slop}: {error:.3f} sigma rms, {cpu:.1f} s CPU, {cpu / ours:.1f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
