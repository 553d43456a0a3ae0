"""One way in for every data file: recognise its format, read it, complete it, check it, sort it."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from lensplit.errors import InputError
from lensplit.formats.angles import arcmin_per_unit
from lensplit.formats.configuration import BareFile, Options
from lensplit.formats.containers import format_of
from lensplit.formats.nz_file import NzFile, check_nz, read_nz
from lensplit.formats.reading import reading
from lensplit.formats.rows import DENSITY_SPLIT, STATISTICS, Row
from lensplit.formats.sacc_file import read_sacc
from lensplit.formats.twopoint_file import read_twopoint
from lensplit.formats.vector import DataVector

_KIND = "a SACC, twopoint FITS or .dataset file"

log = logging.getLogger(__name__)


class Supplement(Options):
    """What a data file may lack: the unit of its angles, and n(z) that replace any of its own."""

    theta_unit: str | None = None
    lens_nz: Annotated[NzFile, BareFile] | None = None
    source_nz: Annotated[NzFile, BareFile] | None = None

    def read_data(self, path: Path) -> DataVector:
        """Read a data file with these options, and put its rows in the standard order."""
        vector = read_as_stored(path, self.theta_unit)
        if vector.skipped:
            log.warning(
                "%s: skipping %s, which lensplit does not model.", path, ", ".join(vector.skipped)
            )
        if self.lens_nz:
            vector = replace(
                vector, lenses=tuple(read_nz(self.lens_nz, "lens", {len(vector.lenses)}))
            )
        if self.source_nz:
            vector = replace(
                vector, sources=tuple(read_nz(self.source_nz, "src", {len(vector.sources)}))
            )
        return checked(vector)


def read_vector(path: Path | str, **supplement: Any) -> DataVector:
    """Read a SACC, twopoint FITS or CosmoMC ``.dataset`` file, with rows in the standard order.

    The keywords are the options of ``Supplement``.
    """
    return Supplement.parse(supplement, "The options of read_vector").read_data(Path(path))


def read_as_stored(path: Path, theta_unit: str | None = None) -> DataVector:
    """Read a file without judging its content. An n(z) that it lacks is empty."""
    with reading(path, _KIND):
        match format_of(path):
            case "sacc":
                return read_sacc(path, theta_unit)
            case "twopoint":
                return read_twopoint(path, theta_unit)
            case "dataset":
                from lensplit.formats.cosmomc_file import read_dataset

                arcmin_per_unit("arcmin", theta_unit, str(path))
                return read_dataset(path)
    raise InputError(f"{path} is not {_KIND}, or not a complete one; `lensplit info` tells which.")


def checked(vector: DataVector) -> DataVector:
    """Return the rows in the standard order, or refuse a vector that no model could predict."""
    if not vector.rows:
        raise InputError(
            f"{vector.origin} holds {list(vector.skipped)}, and none of {', '.join(STATISTICS)}."
        )
    for row in vector.rows:
        _check_row(row, vector)
    _check_unit(vector)
    for role, distributions in (("lens", vector.lenses), ("source", vector.sources)):
        for number, distribution in enumerate(distributions, 1):
            if not len(distribution.z):
                raise InputError(
                    f"{vector.origin} has no n(z) for {role} bin {number}; name a file of them "
                    f"with the option `{role}_nz`."
                )
            check_nz(distribution, f"{vector.origin}: the n(z) of {role} bin {number}")
    return vector.in_standard_order()


def _check_unit(vector: DataVector) -> None:
    """Take angles of no stated unit for arcmin, as is the custom, unless they look too small."""
    angles = [row.theta for row in vector.rows if row.theta]
    if not angles or {"theta_unit", "lensplit_format"} & vector.metadata.keys():
        return
    if max(angles) < 5 or (max(angles) < 20 and min(angles) < 1):
        raise InputError(
            f"{vector.origin} states no unit for its angles, which run from {min(angles):.3g} to "
            f"{max(angles):.3g}; set the option `theta_unit` to deg, rad or arcmin."
        )


def _check_row(row: Row, vector: DataVector) -> None:
    available = {"lens": len(vector.lenses), "src": len(vector.sources), "cmbkappa": 1}
    for role, number in row.tracers:
        if not 1 <= number <= available[role]:
            raise InputError(
                f"{vector.origin}: {row} needs {role} bin {number}, but the file has n(z) for "
                f"{available[role]}; add the missing tracer."
            )
    if row.statistic in DENSITY_SPLIT and row.quantile < 1:
        raise InputError(f"{vector.origin}: {row} has no `quantile` tag; number them from 1.")
    if row.statistic == "split_counts":
        return
    inside = 0 <= row.theta_min < row.theta_max and row.theta_min <= row.theta <= row.theta_max
    if not (0 < row.theta < 180 * 60 and (inside or row.theta_min == row.theta_max == 0)):
        raise InputError(
            f"{vector.origin}: {row} has theta = {row.theta:g} arcmin and the edges "
            f"{row.theta_min:g}, {row.theta_max:g}; give a positive angle below 180 degrees, "
            "between its edges if it has any, and check `theta_unit`."
        )
