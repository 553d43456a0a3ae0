"""SACC, the format that we write: FITS out, FITS or HDF5 in."""

import contextlib
import io
import json
import logging
import re
import warnings
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import sacc
from astropy.units import UnitsWarning

from lensplit import __version__
from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.formats.angles import arcmin_per_unit
from lensplit.formats.atomic import atomic_path
from lensplit.formats.containers import open_fits
from lensplit.formats.rows import STATISTICS, Row
from lensplit.formats.sacc_tracers import QUANTITIES, natural_order, number_bins
from lensplit.formats.vector import NO_NZ, DataVector, KappaFilter, Nz, refuse_oversized

FORMAT_VERSION = 1
_EXTRA = "extra_"
_ESCAPED = "json:"  # marks text that a FITS table cannot hold as it is
_BY_TYPE = {statistic.sacc_type.lower(): name for name, statistic in STATISTICS.items()}
_UNIT_KEYS = ("theta_unit", "theta_units", "angle_unit", "angle_units", "sep_units")

log = logging.getLogger(__name__)


def write_sacc(vector: DataVector, path: Path | str, *, overwrite: bool = False) -> None:
    """Write ``vector`` atomically as a SACC FITS file."""
    content = sacc.Sacc()
    for role, distributions in (("lens", vector.lenses), ("src", vector.sources)):
        for index, (z, nz) in enumerate(distributions):
            content.add_tracer("NZ", f"{role}{index}", z, nz, quantity=QUANTITIES[role])
    if vector.kappa_filter is None:
        if any(name.endswith("cmbkappa") for name in vector.statistics):
            raise InputError(f"{vector.origin} needs the filter of its CMB map to be written.")
    else:
        content.add_tracer(
            "Map", "cmbkappa", 0, *vector.kappa_filter, quantity=QUANTITIES["cmbkappa"]
        )
    for row, value in zip(vector.rows, vector.values, strict=True):
        names = [role if role == "cmbkappa" else f"{role}{n - 1}" for role, n in row.tracers]
        tags = {
            tag: getattr(row, tag)
            for tag in ("theta", "theta_min", "theta_max", "quantile")
            if getattr(row, tag) or (tag == "theta_min" and row.theta_max)
        }
        content.add_data_point(STATISTICS[row.statistic].sacc_type, names, float(value), **tags)
    if vector.covariance is not None:
        content.add_covariance(vector.covariance)
    stamp = {"lensplit_format": FORMAT_VERSION, "lensplit_version": __version__}
    content.metadata.update({key: _escape(v) for key, v in (vector.metadata | stamp).items()})
    content.metadata.update({_EXTRA + key: array for key, array in vector.extras.items()})
    with atomic_path(Path(path), overwrite=overwrite) as scratch:
        content.save_fits(str(scratch))


def _escape(value: Any) -> Any:
    plain = not isinstance(value, str) or re.fullmatch(rf"(?!{_ESCAPED})[ -~]*[!-~]", value)
    return value if plain else _ESCAPED + json.dumps(value)


def _unescape(value: Any) -> Any:
    value = value.decode() if isinstance(value, bytes) else value
    escaped = isinstance(value, str) and value.startswith(_ESCAPED)
    return json.loads(value.removeprefix(_ESCAPED)) if escaped else value


def _load(path: Path) -> sacc.Sacc:
    # sacc remarks on older layouts, which it reads correctly.
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", UnitsWarning)
        return sacc.Sacc.load(str(path))


def _column_units(path: Path) -> dict[str, str]:
    """Return the TUNIT of each data type's angles, which sacc drops. Refuse too large a file."""
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            refuse_oversized(sum(map(len, file.get("data", {}).values())), str(path))
    if h5py.is_hdf5(path) or path.name.endswith(".hdf5.gz"):
        return {}
    with open_fits(path) as hdus:
        tables = [hdu for hdu in hdus if hdu.header.get("SACCTYPE") == "data"]
        refuse_oversized(sum(hdu.header["NAXIS2"] for hdu in tables), str(path))
        return {
            hdu.header["SACCNAME"]: column.unit
            for hdu in tables
            for column in hdu.columns
            if column.name.lower() == "theta"
        }


def _stated_unit(entries: Mapping[str, Any]) -> str | None:
    return next((str(_unescape(v)) for k, v in entries.items() if k.lower() in _UNIT_KEYS), None)


def read_tracers(path: Path) -> dict[str, Nz]:
    """Return each n(z) of a SACC file, in the natural order of the names."""
    tracers = _load(path).tracers
    found = {name: _distribution(tracers[name]) for name in sorted(tracers, key=natural_order)}
    return {name: nz for name, nz in found.items() if nz is not NO_NZ}


def read_sacc(path: Path, theta_unit: str | None = None) -> DataVector:
    """Read the statistics that we model from a SACC file, and name those left out."""
    column_units, content = _column_units(path), _load(path)
    metadata = {key: _unescape(value) for key, value in content.metadata.items()}
    if metadata.get("lensplit_format", 0) > FORMAT_VERSION:
        raise InputError(f"{path} was written by a later lensplit; upgrade to read it.")
    kept = [i for i, point in enumerate(content.data) if point.data_type.lower() in _BY_TYPE]
    points = [content.data[i] for i in kept]
    pairs = [(_BY_TYPE[point.data_type.lower()], tuple(point.tracers)) for point in points]
    names, bins = number_bins(pairs, content.tracers, path)

    file_unit = _stated_unit(metadata) or ("arcmin" if "lensplit_format" in metadata else None)
    scale_of = cache(lambda stated: arcmin_per_unit(stated, theta_unit, str(path)))
    scales = [
        scale_of(_stated_unit(point.tags) or column_units.get(point.data_type) or file_unit)
        for point in points
    ]
    rows = tuple(
        _row(pair[0], bins[pair], point.tags, scale or 1.0)
        for point, pair, scale in zip(points, pairs, scales, strict=True)
    )
    if any(hasattr(point.tags.get("window"), "weight") for point in points):
        log.warning("%s: ignoring its tabulated windows; only bin edges shape the model.", path)
    metadata = {key: value for key, value in metadata.items() if key.lower() not in _UNIT_KEYS}
    if all(scale for scale, row in zip(scales, rows, strict=True) if row.theta):
        metadata["theta_unit"] = "arcmin"
    cmb = next((content.tracers.get(name) for name in names["cmbkappa"]), None)
    return DataVector(
        rows=rows,
        values=np.array([np.ma.filled(point.value, np.nan) for point in points], dtype=float),
        covariance=(
            np.asarray(content.covariance.dense, dtype=float)[np.ix_(kept, kept)]
            if content.has_covariance()
            else None
        ),
        lenses=tuple(_distribution(content.tracers.get(name)) for name in names["lens"]),
        sources=tuple(_distribution(content.tracers.get(name)) for name in names["src"]),
        kappa_filter=KappaFilter(*found) if (found := _columns(cmb, "ell", "beam")) else None,
        metadata={key: value for key, value in metadata.items() if not key.startswith(_EXTRA)},
        extras={
            key.removeprefix(_EXTRA): np.array(value, dtype=float)
            for key, value in metadata.items()
            if key.startswith(_EXTRA)
        },
        origin=str(path),
        skipped=tuple(kind for kind in content.get_data_types() if kind.lower() not in _BY_TYPE),
    )


def _row(statistic: str, bins: tuple[int, ...], tags: dict[str, Any], scale: float) -> Row:
    tags = {tag.lower(): value for tag, value in tags.items()}
    window = tags.get("window")  # the top-hat windows of sacc are bin edges too
    return Row(
        statistic,
        bins,
        theta=scale * float(tags.get("theta", 0)),
        theta_min=scale * float(tags.get("theta_min", getattr(window, "min", 0))),
        theta_max=scale * float(tags.get("theta_max", getattr(window, "max", 0))),
        quantile=int(tags.get("quantile", 0)),
    )


def _columns(tracer: Any, *names: str) -> list[Array]:
    """Return the named arrays of a tracer, or none if it is of another kind."""
    has_them = all(hasattr(tracer, name) for name in names)
    return [np.array(getattr(tracer, name), dtype=float) for name in names if has_them]


def _distribution(tracer: Any) -> Nz:
    return Nz(*found) if (found := _columns(tracer, "z", "nz")) else NO_NZ
