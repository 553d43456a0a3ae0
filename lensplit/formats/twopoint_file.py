"""The "twopoint" FITS format of the Dark Energy Survey."""

from pathlib import Path

import numpy as np
from astropy.io import fits

from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.formats.angles import arcmin_per_unit
from lensplit.formats.containers import open_fits
from lensplit.formats.nz_file import fits_distributions
from lensplit.formats.rows import STATISTICS, Role, Row
from lensplit.formats.vector import MAX_ROWS, NO_NZ, DataVector, Nz, refuse_oversized

_BY_QUANTITIES = {
    ("G+R", "G+R"): "xip",
    ("G-R", "G-R"): "xim",
    ("GPR", "G+R"): "gammat",
    ("GPR", "GPR"): "wtheta",
    ("GPR", "CKR"): "galaxy_cmbkappa",
    ("G+R", "CKR"): "shear_cmbkappa",
}


class _Kernels:
    """The n(z) tables that the statistics name, numbered through in the order met."""

    def __init__(self, hdus: fits.HDUList, path: Path) -> None:
        self._hdus, self._path = hdus, path
        self._cmb_maps: set[str] = set()
        self._spans: dict[tuple[Role, str], range] = {}
        self.bins: dict[Role, list[Nz]] = {"lens": [], "src": []}

    def _distributions(self, name: str) -> list[Nz]:
        if name in self._hdus:
            return fits_distributions(self._hdus[name].data)
        highest = max(
            int(hdu.data[f"BIN{side}"].max())
            for hdu in self._hdus
            for side in (1, 2)
            if hdu.header.get(f"KERNEL_{side}", "").upper() == name
        )
        return [NO_NZ] * min(highest, MAX_ROWS)

    def number(self, role: Role, name: str, bins: Array) -> list[int]:
        """Turn bin numbers within one table into bin numbers of the whole file."""
        if role == "cmbkappa":
            self._cmb_maps.add(name)
            if len(self._cmb_maps) > 1:
                raise InputError(
                    f"{self._path} has the CMB maps {sorted(self._cmb_maps)}; keep one."
                )
            return [1] * len(bins)
        if (role, name) not in self._spans:
            found, first = self._distributions(name), len(self.bins[role]) + 1
            self.bins[role] += found
            self._spans[role, name] = range(first, first + len(found))
        span = self._spans[role, name]
        if bins.min() < 1 or bins.max() > len(span):
            raise InputError(
                f"{self._path} uses bins {bins.min()} to {bins.max()} of {name}, which has bins "
                f"1 to {len(span)}; add the missing n(z), and count from 1."
            )
        return [span[i - 1] for i in bins.astype(int)]


def read_twopoint(path: Path, theta_unit: str | None = None) -> DataVector:
    """Read the real-space statistics that we model, and name those left out."""
    with open_fits(path) as hdus:
        return _vector(hdus, path, theta_unit)


def _vector(hdus: fits.HDUList, path: Path, theta_unit: str | None) -> DataVector:
    kernels = _Kernels(hdus, path)
    rows: list[Row] = []
    values: list[float] = []
    sizes, skipped = {}, []
    for hdu in (hdu for hdu in hdus if hdu.header.get("2PTDATA")):
        for sides in ((1, 2), (2, 1)):
            first, second = (hdu.header[f"QUANT{side}"].upper() for side in sides)
            if statistic := _BY_QUANTITIES.get((first, second)):
                break
        else:
            skipped.append(hdu.name)
            continue
        bins = [
            kernels.number(role, hdu.header[f"KERNEL_{side}"].upper(), hdu.data[f"BIN{side}"])
            for role, side in zip(STATISTICS[statistic].roles, sides, strict=True)
        ]
        angles = [
            _arcmin(hdu, column, path, theta_unit) for column in ("ANG", "ANGLEMIN", "ANGLEMAX")
        ]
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
        metadata={"theta_unit": "arcmin"},
        origin=str(path),
        skipped=tuple(skipped),
    )


def _arcmin(hdu: fits.BinTableHDU, name: str, path: Path, theta_unit: str | None) -> list[float]:
    if name != "ANG" and name not in map(str.upper, hdu.columns.names):
        return [0.0] * len(hdu.data)
    unit = hdu.columns[name].unit or hdu.columns["ANG"].unit
    if not (scale := arcmin_per_unit(unit, theta_unit, f"{hdu.name} of {path}")):
        raise InputError(
            f"{path}: the column {name} of {hdu.name} has no TUNIT; set the option `theta_unit` "
            "to arcmin, arcsec, deg or rad."
        )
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
