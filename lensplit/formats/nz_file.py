"""Redshift distributions in a file of their own: a text table, a FITS table, or SACC tracers."""

import re
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.formats.configuration import OneOrMore, Options, RelativePath
from lensplit.formats.containers import format_of, open_fits
from lensplit.formats.reading import reading
from lensplit.formats.rows import NAME_HINTS, Role
from lensplit.formats.text_table import read_numbers
from lensplit.formats.vector import Nz


class NzFile(Options):
    """A file, and the choice among its text ``columns``, its FITS tables or its SACC tracers."""

    file: RelativePath
    columns: Annotated[list[Annotated[int, Field(ge=2)]], OneOrMore] | None = None
    table: str | None = None
    tracers: Annotated[list[str], OneOrMore] | None = None


def read_nz(options: NzFile, role: Role, allowed: set[int]) -> list[Nz]:
    """Read the distribution of each bin; ``allowed`` says how many there may be."""
    path = options.file
    with reading(path, "a table of n(z)"):
        kind = format_of(path)
        option = {"sacc": "tracers", "other": "columns"}.get(kind, "table")
        if unused := [
            n for n in ("columns", "table", "tracers") if getattr(options, n) and n != option
        ]:
            raise InputError(f"{path} has no `{unused[0]}`; choose from it with `{option}`.")
        found = {"tracers": _from_sacc, "columns": _from_text, "table": _from_fits}[option](
            options, role
        )
    if len(found) not in allowed:
        raise InputError(
            f"{path} has {len(found)} n(z) ({', '.join(found)}), and must give {max(allowed)}; "
            f"choose among them with `{{file: ..., {option}: ...}}`."
        )
    for name, distribution in found.items():
        check_nz(distribution, f"{path}: the n(z) in {name}")
    return list(found.values())


def check_nz(distribution: Nz, label: str) -> None:
    """Refuse a table that is not a redshift distribution; ``label`` starts the message."""
    z, nz = distribution
    if len(z) < 2 or not np.all(np.diff(z) > 0):
        raise InputError(f"{label} needs two or more redshifts, in increasing order.")
    if not np.all(np.isfinite(nz)):
        raise InputError(f"{label} is not finite at z = {z[~np.isfinite(nz)][0]:g}; repair it.")
    if nz[z > 0].sum() <= 0:
        raise InputError(f"{label} has no galaxies at z > 0; fill it, or remove the bin.")


def fits_distributions(table: Any) -> list[Nz]:
    """Read the columns Z_MID and BIN1, BIN2, ... of the twopoint format."""
    count = sum(bool(re.fullmatch(r"BIN\d+", name.upper())) for name in table.names)
    z = np.array(table["Z_MID"], dtype=float)
    return [Nz(z, table[f"BIN{i + 1}"].astype(float)) for i in range(count)]


def _centres(table: Array) -> tuple[Array, int]:
    """Return the centre of each redshift bin, and how many columns give the bins."""
    low, tolerance = table[:, 0], 0.01 * np.diff(table[:, 0])
    for upper in range(1, min(3, table.shape[1] - 1)):
        if len(low) > 2 and np.all(abs(table[:-1, upper] - low[1:]) <= tolerance):
            return (table[:, 1] if upper == 2 else (low + table[:, 1]) / 2), upper + 1
    return low, 1


def _from_text(options: NzFile, _: Role) -> dict[str, Nz]:
    table = read_numbers(options.file)
    table = table[np.argsort(table[:, 0])]
    if np.any(np.diff(table[:, 0]) == 0):
        raise InputError(f"{options.file} must have z in its first column, each value once.")
    z, n_redshifts = _centres(table)
    available = range(n_redshifts + 1, table.shape[1] + 1)
    if not available or any(column not in available for column in options.columns or ()):
        raise InputError(
            f"{options.file} has {table.shape[1]} columns, of which {n_redshifts} hold redshifts; "
            "the n(z) must follow those, and `columns` counts them all from 1."
        )
    return {f"column {n}": Nz(z, table[:, n - 1]) for n in options.columns or available}


def _hinted(names: list[str], role: Role) -> list[str]:
    """Return the names that suggest the role, or else those that suggest no other."""
    other = NAME_HINTS["src" if role == "lens" else "lens"]
    own = [name for name in names if re.search(NAME_HINTS[role], name, re.IGNORECASE)]
    return own or [name for name in names if not re.search(other, name, re.IGNORECASE)]


def _from_fits(options: NzFile, role: Role) -> dict[str, Nz]:
    with open_fits(options.file) as hdus:
        tables = {
            hdu.name.upper(): hdu
            for hdu in hdus
            if "Z_MID" in (str(name).upper() for name in hdu.header["TTYPE*"].values())
        }
        chosen = [options.table.upper()] if options.table else _hinted(list(tables), role)
        if len(chosen) != 1 or chosen[0] not in tables:
            raise InputError(
                f"{options.file} has the tables {list(tables)} with the columns Z_MID, BIN1, ...; "
                "name one with `{file: ..., table: ...}`."
            )
        found = fits_distributions(tables[chosen[0]].data)
    return {f"BIN{number}": distribution for number, distribution in enumerate(found, 1)}


def _from_sacc(options: NzFile, role: Role) -> dict[str, Nz]:
    from lensplit.formats.sacc_file import read_tracers

    tracers = read_tracers(options.file)
    names = options.tracers or _hinted(list(tracers), role)
    if any(name not in tracers for name in names):
        raise InputError(f"`tracers` is {names}; {options.file} has n(z) for {list(tracers)}.")
    return {name: tracers[name] for name in names}
