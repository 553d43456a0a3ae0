"""What makes a table a redshift distribution, and where the centres of its bins lie."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.vector.data import MAX_BINS, MAX_REDSHIFTS, Nz, refuse_oversized

_PLACES = {
    "centre": r"(mid|middle|c|cen|cent(re|er)|mean)?",
    "lower": r"(lo|low|lower|left|min|start)(edge)?",
    "upper": r"(hi|high|up|upper|right|max|end)(edge)?",
    "edge": r"edges?",
}
# What pipelines write in place of a missing number.
SENTINELS = np.array(
    [-9, -9.9, -9.99, -9.999, -99, -99.9, -99.99, -999, -999.9, -9999, -99999, -32768, -1.6375e30],
    dtype=np.float32,
)


def place_in_bin(name: str) -> str | None:
    """Tell from a column's name whether it holds redshifts, and at which place in each bin."""
    word = re.sub(r"[\W_]", "", name.lower())
    patterns = {place: f"(z|redshift)(bin)?{end}" for place, end in _PLACES.items()}
    return next((place for place in patterns if re.fullmatch(patterns[place], word)), None)


def bin_centres(names: Sequence[str], columns: Sequence[Array], origin: str) -> Array:
    """Return the centre of each redshift bin, from columns of rising redshifts and their names."""
    z = {
        place_in_bin(name): column for name, column in zip(names[::-1], columns[::-1], strict=True)
    }
    if "centre" in z:
        return z["centre"]
    if "lower" in z and "upper" in z:
        return (z["lower"] + z["upper"]) / 2
    if "edge" in z or len(columns[0]) < 2:
        raise InputError(
            f"{origin} gives only {names[0]}; name that column z_low, z_mid or z_high, and give "
            "two or more rows."
        )
    widths = np.diff(columns[0])
    if "lower" in z:
        return z["lower"] + np.append(widths, widths[-1]) / 2
    return z["upper"] - np.append(widths[0], widths) / 2


def fits_distributions(hdu: Any, origin: str) -> list[Nz]:
    """Read a FITS table of redshifts and BIN1, BIN2, ..., as in the twopoint format."""
    origin, names = f"{hdu.name} of {origin}", hdu.columns.names
    count = sum(bool(re.fullmatch(r"BIN\d+", name.upper())) for name in names)
    refuse_oversized(hdu.header["NAXIS2"], origin, "redshifts", MAX_REDSHIFTS)
    refuse_oversized(count, origin, "bins", MAX_BINS)
    if not (redshifts := [name for name in names if place_in_bin(name)]):
        raise InputError(f"{origin} has no column of redshifts; add Z_MID.")

    def column(name: str) -> Array:
        values, null = hdu.data[name].astype(float), hdu.columns[name].null
        return values if null is None else np.where(values == null, np.nan, values)

    z = bin_centres(redshifts, list(map(column, redshifts)), origin)
    return [Nz(z, column(f"BIN{i + 1}")) for i in range(count)]


def nz_fault(distribution: Nz) -> str | None:
    """Say why a table is no redshift distribution, to end a sentence that names it."""
    z, nz = distribution
    if len(z) < 2 or not (np.all(np.isfinite(z)) and np.all(np.diff(z) > 0)):
        return "needs two or more redshifts, in increasing order."
    if z[0] <= -1:
        return f"has a row at z = {z[0]:g}; remove it."
    if not np.all(np.isfinite(nz)):
        return f"is not finite at z = {z[~np.isfinite(nz)][0]:g}; repair it."
    if nz.max() > 0 and (index := _placeholder(nz)) is not None:
        return (
            f"holds {nz[index]:g} at z = {z[index]:g}, which is a mark for a missing value or too "
            "negative for noise; write 0 where there are no galaxies."
        )
    if nz[z > 0].sum() <= 0:
        return "has no galaxies at z > 0; fill it, or remove the bin."
    return None


def _placeholder(nz: Array) -> int | None:
    """Find a value that is no estimate. Noise below zero passes: it is small, and it scatters."""
    low, high, total = nz.min(), nz.max(), nz[nz > 0].sum()
    runner_up = nz[nz < high].max(initial=0)
    if 0 < 10 * runner_up < high and (high in (99, 999, 9999, 99999) or 1e15 * runner_up < high):
        return int(nz.argmax())
    if low >= 0:
        return None
    count = np.count_nonzero(nz == low)
    stands_apart = nz[nz > low].min() > low / 10
    marks = (
        np.float32(max(low, -1e38)) in SENTINELS
        or (low % 1 == 0 and (np.any(nz % 1) or np.all(nz)))  # among fractions, or for every 0
        or (count > 2 and -low > 0.05 * high)  # a mark that was normalised with the rest
    )
    too_large = -low >= high or -nz[nz < 0].sum() > total / 2
    return int(nz.argmin()) if too_large or (stands_apart and marks) else None
