"""The pure-noise term, which depends on how many pairs each angular bin holds."""

import numpy as np

from covariance.two_point.gaussian import ModeSum
from covariance.two_point.layout import Block, Layout
from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.vector.data import DataVector


def annulus_areas(layout: Layout) -> Array:
    """Return the area [sr] of each of the layout's annuli."""
    low, high = np.transpose([row.annulus for row in layout.annuli])
    return 4 * np.pi * (np.sin(high / 2) ** 2 - np.sin(low / 2) ** 2)


def _pairs_per_density(layout: Layout, area_sr: float) -> Array:
    """Return each row's distinct pairs on a sky with no edges, at one object per steradian."""
    pairs, areas = np.empty(layout.size), annulus_areas(layout)
    for block in layout.blocks:
        pairs[block.rows] = area_sr * areas[block.annuli] / (1 + (len(set(block.fields)) == 1))
    return pairs


def noise_without_edges(layout: Layout, modes: ModeSum, noise: Array, area_sr: float) -> Array:
    """Return the noise-noise term, for each field's ``noise`` of shape (n_field, len(ell)).

    The noise of galaxies is white, so their variance is that of one pair over the number of
    pairs. The noise of the CMB map is coloured, and correlates angles.
    """
    matrix = np.zeros((layout.size, layout.size))
    pairs = _pairs_per_density(layout, area_sr)
    for block in layout.blocks:
        a, b = block.fields
        if b == layout.cmb:
            part = modes.between(block, block, noise[a] * noise[b])
        else:
            components = 2 if a >= layout.n_lens else 1  # both are shears
            part = np.diag(components * noise[a, 0] * noise[b, 0] / pairs[block.rows])
        matrix[block.rows[:, None], block.rows] = (part + part.T) / 2
    return matrix


def measured_fractions(
    vector: DataVector, layout: Layout, densities: Array, area_sr: float
) -> Array:
    """Return the effective pairs of each measured row, over those of a sky with no edges.

    ``densities`` [1/sr] are those of equal weights with the same noise, one for each field.
    """
    counts = vector.extras["pair_counts"]
    if counts.shape != (layout.size,) or not np.all(counts > 0):
        raise InputError(
            f"{vector.origin} has {layout.size} rows and {np.sum(counts > 0)} positive "
            "`pair_counts`; use the file as it was measured, and cut rows in the likelihood."
        )
    fractions = counts / _pairs_per_density(layout, area_sr)

    def of_block(block: Block) -> Array:
        clustering = 1 + np.maximum(vector.values[block.rows], 0) * (block.statistic == "wtheta")
        share = fractions[block.rows] / densities[list(block.fields)].prod() / clustering
        # Unequal weights count for fewer pairs. The closest pairs, which edges spare, show by how
        # many. Clustering raises the Poisson variance of DD/RR as it raises DD.
        closest = np.argmin([vector.rows[i].theta for i in block.rows])
        return share / max(share[closest], 1) / clustering

    for block in layout.blocks:
        fractions[block.rows] = of_block(block)
    return fractions
