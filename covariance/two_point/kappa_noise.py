"""The noise of a CMB lensing map, as the pair sums see it."""

from pathlib import Path

import numpy as np

from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.formats.text_table import read_numbers

_SHELLS = 5  # of the reciprocal lattice; farther ones add up to white noise


def read_spectrum(path: Path, needed: tuple[float, float], what: str) -> tuple[Array, Array]:
    """Read two columns, l and ``what``, which is positive across the ``needed`` range of l."""
    if not path.is_file():
        raise InputError(f"There is no file {path.absolute()} of {what}; check the path.")
    table = read_numbers(path)
    if table.shape[1] != 2:
        raise InputError(f"{path} has {table.shape[1]} columns; write two: l and {what}.")
    ell, values = table[np.argsort(table[:, 0])].T
    if not (np.all(np.diff(ell) > 0) and ell[0] <= needed[0] and ell[-1] >= needed[1] * 0.99999):
        raise InputError(
            f"{path} lists l from {ell[0]:g} to {ell[-1]:g}; give {what} once for each l, over "
            f"at least {needed[0]:g} to {needed[1]:g}, which the CMB filter passes."
        )
    used = slice(ell.searchsorted(needed[0], "right") - 1, ell.searchsorted(needed[1]) + 1)
    ell, values = ell[used], values[used]
    if (bad := ~(np.isfinite(values) & (values > 0))).any():
        raise InputError(
            f"{path} has {values[bad][0]:g} at l = {ell[bad][0]:g}; {what} must be positive there."
        )
    return ell, values


def aliased_spectrum(power: Array, nside: int, ell: Array) -> Array:
    """Return the power at ``ell`` that a map gains by being known at pixel centres alone.

    ``power`` is the map's spectrum at l = 1, 2, ... Sampling on a lattice repeats it around each
    point of the reciprocal lattice, taken here as square and averaged over directions. This is the
    only noise that tells apart annuli narrower than the map's resolution.
    """
    pixel_area = np.pi / (3 * nside**2)
    spacing = 2 * np.pi / np.sqrt(pixel_area)
    own = np.arange(1.0, len(power) + 1)
    variances = own * power / (2 * np.pi)
    reach = _SHELLS + int(len(power) / spacing) + 1
    steps = np.arange(-reach, reach + 1)
    radii, counts = np.unique(np.hypot(steps[:, None], steps), return_counts=True)
    cosines = np.cos((np.arange(128) + 0.5) * np.pi / 128)
    edges = np.linspace(0, _SHELLS * spacing, 64 * _SHELLS + 1)
    in_rings = np.zeros(len(edges) - 1)
    for radius, count in zip(radii[1:] * spacing, counts[1:], strict=True):
        moved = np.sqrt(radius**2 + own[:, None] * (own[:, None] + 2 * radius * cosines))
        in_rings += count * np.histogram(moved, edges, weights=np.outer(variances, cosines**0))[0]
    aliased = in_rings / len(cosines) * 4 * np.pi / np.diff(edges**2)
    centres = (edges[1:] + edges[:-1]) / 2
    return np.interp(ell, centres, aliased, right=variances.sum() * pixel_area)
