"""The "twopoint" FITS format of the Dark Energy Survey."""

import logging
from pathlib import Path

import numpy as np
from astropy import units
from astropy.io import fits

from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.formats.rows import STATISTICS, Role, Row
from lensplit.formats.vector import DataVector, Nz, refuse_oversized

_BY_QUANTITIES = {
    ("G+R", "G+R"): "xip",
    ("G-R", "G-R"): "xim",
    ("GPR", "G+R"): "gammat",
    ("GPR", "GPR"): "wtheta",
    ("GPR", "CKR"): "galaxy_cmbkappa",
    ("G+R", "CKR"): "shear_cmbkappa",
}

log = logging.getLogger(__name__)


def is_twopoint(hdus: fits.HDUList) -> bool:
    """Tell a twopoint file from other FITS files."""
    return any(hdu.header.get("2PTDATA") for hdu in hdus)


class _Kernels:
    """The n(z) tables that the statistics name, numbered through in the order met."""

    def __init__(self, hdus: fits.HDUList, path: Path) -> None:
        self._hdus, self._path = hdus, path
        self._spans: dict[tuple[Role, str], range] = {}
        self.bins: dict[Role, list[Nz]] = {"lens": [], "src": []}

    def number(self, role: Role, name: str, bins: Array) -> list[int]:
        """Turn bin numbers within one table into bin numbers of the whole file."""
        if role == "cmbkappa":
            return [1] * len(bins)
        if name not in self._hdus:
            raise InputError(
                f"{self._path} needs the n(z) extension {name!r}, but holds only "
                f"{[hdu.name for hdu in self._hdus[1:]]}; add it."
            )
        if (role, name) not in self._spans:
            table, first = self._hdus[name].data, len(self.bins[role]) + 1
            count = sum(column.upper().startswith("BIN") for column in table.names)
            z = np.array(table["Z_MID"], dtype=float)
            self.bins[role] += [Nz(z, table[f"BIN{i + 1}"].astype(float)) for i in range(count)]
            self._spans[role, name] = range(first, first + count)
        span = self._spans[role, name]
        if bins.min() < 1 or bins.max() > len(span):
            raise InputError(
                f"{self._path} uses bins {bins.min()} to {bins.max()} of {name}, which has bins "
                f"1 to {len(span)}; add the missing n(z), and count from 1."
            )
        return [span[i - 1] for i in bins.astype(int)]


def read_twopoint(hdus: fits.HDUList, path: Path) -> DataVector:
    """Read the real-space statistics that we model, and name those left out."""
    kernels = _Kernels(hdus, path)
    rows: list[Row] = []
    values: list[float] = []
    sizes = {}
    for hdu in (hdu for hdu in hdus if hdu.header.get("2PTDATA")):
        for sides in ((1, 2), (2, 1)):
            first, second = (hdu.header[f"QUANT{side}"].upper() for side in sides)
            if statistic := _BY_QUANTITIES.get((first, second)):
                break
        else:
            log.warning("%s: skipping %s, which lensplit does not model.", path, hdu.name)
            continue
        bins = [
            kernels.number(role, hdu.header[f"KERNEL_{side}"].upper(), hdu.data[f"BIN{side}"])
            for role, side in zip(STATISTICS[statistic].roles, sides, strict=True)
        ]
        angles = [_arcmin(hdu, column, path) for column in ("ANG", "ANGLEMIN", "ANGLEMAX")]
        rows += [Row(statistic, (i, j), *rest) for i, j, *rest in zip(*bins, *angles, strict=True)]
        values += hdu.data["VALUE"].tolist()
        sizes[hdu.name.upper()] = len(hdu.data)
    refuse_oversized(len(rows), str(path))
    return DataVector(
        rows=tuple(rows),
        values=np.array(values),
        covariance=_covariance(hdus, sizes, path),
        lenses=tuple(kernels.bins["lens"]),
        sources=tuple(kernels.bins["src"]),
        origin=str(path),
    )


def _arcmin(hdu: fits.BinTableHDU, name: str, path: Path) -> list[float]:
    if name != "ANG" and name not in map(str.upper, hdu.columns.names):
        return [0.0] * len(hdu.data)
    unit = hdu.columns[name].unit or hdu.columns["ANG"].unit or ""
    try:
        scale = units.Unit(unit.lower().removesuffix("s")).to(units.arcmin)
    except ValueError:
        raise InputError(
            f"{path}: the column {name} of {hdu.name} has the unit {unit!r}; set its TUNIT to "
            "arcmin, arcsec, deg or rad."
        ) from None
    return (hdu.data[name].astype(float) * scale).tolist()


def _covariance(hdus: fits.HDUList, sizes: dict[str, int], path: Path) -> Array | None:
    """Pick each statistic's block by the name and offset in the header, not by position."""
    hdu = next((hdu for hdu in hdus if hdu.header.get("COVDATA")), None)
    if hdu is None:
        return None
    starts = {
        name.upper(): hdu.header[key.replace("NAME", "STRT")]
        for key, name in hdu.header["NAME_*"].items()
    }
    ends = sorted([*starts.values(), hdu.shape[0]])
    blocks = {name: range(start, ends[ends.index(start) + 1]) for name, start in starts.items()}
    for name, size in sizes.items():
        if (found := len(blocks.get(name, ()))) != size:
            raise InputError(
                f"{path}: {name} has {size} rows, but its block of the covariance has {found}; "
                "rebuild the covariance with the same binning."
            )
    index = [i for name in sizes for i in blocks[name]]
    return hdu.data[np.ix_(index, index)].astype(float)
