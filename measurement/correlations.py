"""Two-point estimators on pair sums, with delete-one jackknife samples.

Each takes sums of shape (N_SUMS, 1 + n_patches, n_bin), as ``pair_sums`` gives them. A sample
leaves out every object of a patch, random points included.
"""

from typing import NamedTuple

import numpy as np

from lensplit.arrays import Array

_EMPTY = 0.5  # pairs; a Fourier sum leaves a trace in a bin that has none


class Correlation(NamedTuple):
    """Samples (n_signal, 1 + n_patches, n_bin), and the weight and number of pairs."""

    signals: Array
    pair_weights: Array
    pair_counts: Array


def mean(sums: Array) -> Correlation:
    """Average (xi+, xi-) of two shears, (tangential, cross) of one, or a scalar."""
    weights, counts = sums[-2:]
    return Correlation(
        sums[:-2] / np.where(counts > _EMPTY, weights, np.nan), weights[0], counts[0]
    )


def around(of_lenses: Array, of_randoms: Array) -> Correlation:
    """Average a shear or a scalar around lenses, less the same around random points."""
    signal = mean(of_lenses)
    return signal._replace(signals=signal.signals - mean(of_randoms).signals)


def clustering(dd: Array, dr: Array, rr: Array, *, ratio: Array) -> Correlation:
    """Return w = (DD - 2 DR + RR)/RR (Landy & Szalay 1993), with weighted pairs.

    ``ratio`` is the weight of the randoms over that of the lenses, in each sample.
    """
    excess = dd[-2] * ratio[:, None] ** 2 - dr[-2] * ratio[:, None]
    w = excess / np.where(rr[-1] > _EMPTY, rr[-2], np.nan) + 1
    return Correlation(w[None], dd[-2, 0], dd[-1, 0])
