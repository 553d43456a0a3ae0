"""The Gaussian covariance, as a sum over multipoles.

For the correlations of fields (a, b) and (c, d), with weights w and w' on their spectra,

    Cov = sum_l w_l w'_l (C_ac C_bd + C_ad C_bc)/((2 l + 1) f_sky).

Every term is a product of the same factors on both sides, so any grid of multipoles gives a
matrix with no negative eigenvalue.
"""

from functools import cache

import numpy as np

from covariance.two_point.layout import Block, Layout
from lensplit.arrays import Array
from lensplit.model.batches import Point
from lensplit.model.model import Model
from lensplit.physics.transforms import Transform, weights_at_integers

_LAST_INTEGER = 3200  # resolves the sharp end of a CMB filter
_STEP = 1 / 400  # in ln l beyond it
_REACH = 150  # l theta at the end of the grid, for the smallest bin


def signal_spectra(model: Model, params: Point, ell: Array) -> Array:
    """Return the unfiltered C_l of the fields of ``Layout``, shape (n_field, n_field, len(ell))."""
    spectra = np.array([*model.angular_spectra(params, ell).values()])
    return spectra.reshape(round(len(spectra) ** 0.5), -1, len(ell))


class ModeSum:
    """The multipoles ``ell``, and each annulus's weights over the root of the number of modes."""

    def __init__(self, layout: Layout, area_sr: float, *, refinement: int = 1) -> None:
        self._layout = layout
        smallest = min(row.annulus[1] for row in layout.annuli)
        last = refinement * max(_REACH / smallest, 2 * _LAST_INTEGER)
        far = np.exp(np.arange(np.log(_LAST_INTEGER + 1), np.log(last), _STEP / refinement))
        index = np.append(np.arange(_LAST_INTEGER), far.round().astype(int) - 1)
        self.ell = index + 1.0
        width = np.gradient(self.ell) * 4 * np.pi / area_sr

        @cache
        def scaled(transform: Transform, low: float, high: float) -> Array:
            weights = weights_at_integers(transform, index[-1] + 1, low, high)
            return weights[index] * np.sqrt(width / (2 * self.ell + (transform == "legendre")))

        self._weights = np.array(
            [scaled(row.kind.transform, *row.annulus) for row in layout.annuli]
        )

    def between(self, first: Block, second: Block, products: Array) -> Array:
        """Sum a product of spectra, shape (len(ell),), between the rows of two blocks."""
        return (self._weights[first.annuli] * products) @ self._weights[second.annuli].T

    def sample_variance(self, signal: Array) -> Array:
        """Return the signal-signal term, for spectra of shape (n_field, n_field, len(ell))."""

        def part(first: Block, second: Block) -> Array:
            (a, b), (c, d) = first.fields, second.fields
            products = signal[a, c] * signal[b, d] + signal[a, d] * signal[b, c]
            return self.between(first, second, products)

        return self._layout.assemble(part)

    def mixed_term(self, signal: Array, noise: Array) -> Array:
        """Return the signal-noise term, for each field's own ``noise``, (n_field, len(ell))."""

        def part(first: Block, second: Block) -> Array:
            products = [
                noise[a] * signal[b, d]
                for a, b in (first.fields, first.fields[::-1])
                for c, d in (second.fields, second.fields[::-1])
                if a == c
            ]
            if not products:
                return np.zeros((len(first.rows), len(second.rows)))
            return self.between(first, second, np.sum(products, axis=0))

        return self._layout.assemble(part)
