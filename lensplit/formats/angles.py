"""The unit of the angles in a data file."""

import math
from collections.abc import Iterable

from astropy import units

from lensplit.errors import InputError


def _in_arcmin(unit: str, where: str) -> float:
    try:
        return float(units.Unit(unit.strip().lower().removesuffix("s")).to(units.arcmin))
    except ValueError:
        raise InputError(f"{where} is {unit!r}; use arcmin, arcsec, deg or rad.") from None


def arcmin_per_unit(stated: str | None, given: str | None, where: str) -> float | None:
    """Return the size of the unit that a file has ``stated`` or a user has ``given``, if any."""
    own = _in_arcmin(stated, f"The unit of angle in {where}") if stated else None
    chosen = _in_arcmin(given, "`theta_unit`") if given else None
    if own and chosen and own != chosen:
        raise InputError(f"{where} states its angles in {stated}; remove `theta_unit: {given}`.")
    return own or chosen


def doubt_of_arcmin(angles: Iterable[float]) -> str | None:
    """Take angles of no stated unit for arcmin, as is the custom, or say why they may not be."""
    if not (known := [angle for angle in angles if 0 < angle < math.inf]):
        return None
    low, high = min(known), max(known)
    too_small = high < 5 or (high < 20 and low < 1) or (high < 180 and low < 0.1)
    too_large = high > 1000 or (high > 400 and low > 5)
    if not (too_small or too_large):
        return None
    return (
        f"it states no unit for its angles, which run from {low:.4g} to {high:.5g}; set the "
        "option `theta_unit` to arcmin, arcsec, deg or rad."
    )
