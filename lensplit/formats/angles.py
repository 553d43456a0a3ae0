"""The unit of the angles in a data file."""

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
