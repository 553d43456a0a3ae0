"""Redshift distributions in a file of their own: a text table, a FITS table, or SACC tracers."""

import re
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.formats.configuration import OneOrMore, Options, RelativePath
from lensplit.formats.containers import format_of, open_fits
from lensplit.formats.distributions import bin_centres, fits_distributions, nz_fault, place_in_bin
from lensplit.formats.reading import reading
from lensplit.formats.text_table import column_names, head_of, read_numbers
from lensplit.formats.twopoint_file import kernels_of
from lensplit.vector.data import MAX_REDSHIFTS, Nz, refuse_oversized
from lensplit.vector.rows import Role, hinted_role

_EDGE = re.compile(  # the name of an edge, unless a remark gives it a value
    r"\bz_?(lo|low|lower|left|min|hi|high|upper|right|max|edges?)\b(?![ :=]*[-.\d])", re.IGNORECASE
)


class NzFile(Options):
    """A file, and the choice among its text ``columns``, its FITS tables or its SACC tracers."""

    file: RelativePath
    columns: Annotated[list[Annotated[int, Field(ge=1)]], OneOrMore] | None = None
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
        if fault := nz_fault(distribution):
            raise InputError(f"{path}: the n(z) in {name} {fault}")
    return list(found.values())


def _redshift_columns(table: Array, names: list[str], path: Path) -> dict[int, str]:
    """Return the index and name of each column of redshifts."""
    table = table[np.argsort(table[:, 0])]
    low, tolerance = table[:, 0], 0.01 * np.diff(table[:, 0])
    for upper in range(1, min(3, table.shape[1] - 1)):
        if len(low) > 2 and np.all(abs(table[:-1, upper] - low[1:]) <= tolerance):
            return {0: "z_low", 1: "z_mid"} | {upper: "z_high"}
    if any(map(place_in_bin, names)):
        first, *others = (i for i, name in enumerate(names) if place_in_bin(name))
        # A bin of galaxies may be called z_low too, but its n(z) does not keep rising.
        rising = np.all(np.diff(table[np.argsort(table[:, first])], axis=0) > 0, axis=0)
        return {i: names[i] for i in (first, *(i for i in others if rising[i]))}
    if edge := _EDGE.search("".join(head_of(path))):
        raise InputError(
            f"{path} mentions {edge[0]}, but does not say which of its {table.shape[1]} columns "
            "that is; put one name for each above the first row, as in '# z_low bin1 bin2'."
        )
    return {0: "z"}


def _from_text(options: NzFile, _: Role) -> dict[str, Nz]:
    path, table = options.file, read_numbers(options.file)
    refuse_oversized(len(table), str(path), "redshifts", MAX_REDSHIFTS)
    header = column_names(head_of(path), place_in_bin)[1]
    layouts = (header, list(filter(None, header)), [""] * table.shape[1])
    names = next(layout for layout in layouts if len(layout) == table.shape[1])
    redshifts = _redshift_columns(table, names, path)
    first = min(redshifts)
    table = table[np.argsort(table[:, first])]
    if np.any(np.diff(table[:, first]) == 0):
        raise InputError(f"{path} must have z in its column {first + 1}, each value once.")
    z = bin_centres(list(redshifts.values()), [table[:, i] for i in redshifts], str(path))
    available = [i + 1 for i in range(table.shape[1]) if i not in redshifts]
    if not available or any(column not in available for column in options.columns or ()):
        raise InputError(
            f"{path} has {table.shape[1]} columns, of which {len(redshifts)} hold redshifts; the "
            "n(z) must be among the others, and `columns` counts them all from 1."
        )
    bins = [re.fullmatch(r"bin\W?_?(\d+)", names[n - 1].lower()) for n in available]
    numbers = [int(match[1]) for match in bins if match]
    if not options.columns and numbers != sorted(numbers):
        raise InputError(
            f"{path} has its bins in the order {numbers}; sort them, or give their order with "
            "`{file: ..., columns: ...}`."
        )
    return {f"column {n}": Nz(z, table[:, n - 1]) for n in options.columns or available}


def _hinted(names: list[str], role: Role) -> list[str]:
    """Return the names that suggest the role, or else those that suggest no other."""
    own = [name for name in names if hinted_role(name) == role]
    return own or [name for name in names if hinted_role(name) is None]


def _from_fits(options: NzFile, role: Role) -> dict[str, Nz]:
    with open_fits(options.file) as hdus:
        tables = {
            hdu.name.upper(): hdu
            for hdu in hdus
            if any(place_in_bin(str(name)) for name in hdu.header["TTYPE*"].values())
        }
        others = kernels_of(hdus, "src" if role == "lens" else "lens")
        chosen = [name for name in tables if name in kernels_of(hdus, role)]
        chosen = chosen or _hinted([name for name in tables if name not in others], role)
        chosen = [options.table.upper()] if options.table else chosen
        if len(chosen) != 1 or chosen[0] not in tables:
            raise InputError(
                f"{options.file} has the tables {list(tables)} with the columns Z_MID, BIN1, ...; "
                "name one with `{file: ..., table: ...}`."
            )
        found = fits_distributions(tables[chosen[0]], str(options.file))
    return {f"BIN{number}": distribution for number, distribution in enumerate(found, 1)}


def _from_sacc(options: NzFile, role: Role) -> dict[str, Nz]:
    from lensplit.formats.sacc_file import read_tracers

    tracers = read_tracers(options.file)
    stated = [name for name, (_, roles) in tracers.items() if roles == {role}]
    possible = [name for name, (_, roles) in tracers.items() if role in roles]
    names = options.tracers or stated or _hinted(possible, role)
    if not names or any(name not in tracers for name in names):
        raise InputError(
            f"{options.file} has n(z) for {list(tracers)}, and none for "
            f"{options.tracers or f'the {role} bins'}; choose with `{{file: ..., tracers: ...}}`."
        )
    return {name: tracers[name][0] for name in names}
