"""SACC, the format that we write: FITS out, FITS or HDF5 in."""

import contextlib
import io
import json
import logging
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import sacc

from lensplit import __version__
from lensplit.errors import InputError
from lensplit.formats.atomic import atomic_path
from lensplit.formats.rows import STATISTICS, Role, Row
from lensplit.formats.vector import DataVector, KappaFilter, Nz, refuse_oversized

FORMAT_VERSION = 1
_EXTRA = "extra_"
_ESCAPED = "json:"  # marks text that a FITS table cannot hold as it is
_BY_TYPE = {statistic.sacc_type.lower(): name for name, statistic in STATISTICS.items()}
_QUANTITY = {"lens": "galaxy_density", "src": "galaxy_shear", "cmbkappa": "cmb_convergence"}
_NAME_HINT = {"lens": "lens", "src": "src|source|shear", "cmbkappa": "cmb|kappa"}

log = logging.getLogger(__name__)


def write_sacc(vector: DataVector, path: Path | str, *, overwrite: bool = False) -> None:
    """Write ``vector`` atomically as a SACC FITS file."""
    content = sacc.Sacc()
    for role, distributions in (("lens", vector.lenses), ("src", vector.sources)):
        for index, (z, nz) in enumerate(distributions):
            content.add_tracer("NZ", f"{role}{index}", z, nz, quantity=_QUANTITY[role])
    if vector.kappa_filter is None:
        if any(name.endswith("cmbkappa") for name in vector.statistics):
            raise InputError(f"{vector.origin} needs the filter of its CMB map to be written.")
    else:
        content.add_tracer(
            "Map", "cmbkappa", 0, *vector.kappa_filter, quantity=_QUANTITY["cmbkappa"]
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


def read_sacc(path: Path) -> DataVector:
    """Read the statistics that we model from a SACC file, and name those left out."""
    # sacc remarks on older layouts, which it reads correctly.
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore", DeprecationWarning)
        content = sacc.Sacc.load(str(path))
    if content.metadata.get("lensplit_format", 0) > FORMAT_VERSION:
        raise InputError(f"{path} was written by a later lensplit; upgrade to read it.")
    kept = [i for i, point in enumerate(content.data) if point.data_type.lower() in _BY_TYPE]
    if skipped := [kind for kind in content.get_data_types() if kind.lower() not in _BY_TYPE]:
        log.warning("%s: skipping %s, which lensplit does not model.", path, ", ".join(skipped))
    refuse_oversized(len(content.data), str(path))
    points = [content.data[i] for i in kept]
    pairs = [(_BY_TYPE[point.data_type.lower()], tuple(point.tracers)) for point in points]
    by_role = _tracers_by_role(dict.fromkeys(pairs), content.tracers, path)
    names = _bin_names(by_role, content.tracers)
    if len(names["cmbkappa"]) > 1:
        raise InputError(f"{path} has the CMB maps {names['cmbkappa']}; keep one in a file.")
    rows = []
    for point, pair in zip(points, pairs, strict=True):
        roles = STATISTICS[pair[0]].roles
        bins = (names[r].index(name) + 1 for r, name in zip(roles, by_role[pair], strict=True))
        rows.append(_row(pair[0], tuple(bins), point.tags))
    metadata = {key: _unescape(value) for key, value in content.metadata.items()}
    return DataVector(
        rows=tuple(rows),
        values=np.array([np.ma.filled(point.value, np.nan) for point in points], dtype=float),
        covariance=(
            np.array(content.covariance.dense, dtype=float)[np.ix_(kept, kept)]
            if content.has_covariance()
            else None
        ),
        lenses=tuple(Nz(*_columns(content, n, ("z", "nz"), path)) for n in names["lens"]),
        sources=tuple(Nz(*_columns(content, n, ("z", "nz"), path)) for n in names["src"]),
        kappa_filter=next(
            (KappaFilter(*_columns(content, n, ("ell", "beam"), path)) for n in names["cmbkappa"]),
            None,
        ),
        metadata={key: value for key, value in metadata.items() if not key.startswith(_EXTRA)},
        extras={
            key.removeprefix(_EXTRA): np.array(value, dtype=float)
            for key, value in metadata.items()
            if key.startswith(_EXTRA)
        },
        origin=str(path),
    )


def _row(statistic: str, bins: tuple[int, ...], tags: dict[str, Any]) -> Row:
    tags = {tag.lower(): value for tag, value in tags.items()}
    window = tags.get("window")  # the top-hat windows of sacc are bin edges too
    return Row(
        statistic,
        bins,
        theta=float(tags.get("theta", 0)),
        theta_min=float(tags.get("theta_min", getattr(window, "min", 0))),
        theta_max=float(tags.get("theta_max", getattr(window, "max", 0))),
        quantile=int(tags.get("quantile", 0)),
    )


def _columns(content: sacc.Sacc, name: str, columns: tuple[str, str], path: Path) -> list[Any]:
    tracer = content.tracers[name]
    if not all(hasattr(tracer, column) for column in columns):
        raise InputError(
            f"{path}: the tracer {name!r} is a {type(tracer).__name__}, with no "
            f"{' and '.join(columns)}; store galaxies as NZ tracers and the CMB as a Map."
        )
    return [np.array(getattr(tracer, column), dtype=float) for column in columns]


_Pair = tuple[str, tuple[str, ...]]


def _tracers_by_role(
    pairs: dict[_Pair, None], tracers: dict[str, Any], path: Path
) -> dict[_Pair, tuple[str, ...]]:
    """Order each pair of tracers as its statistic's roles: pipelines differ on which is first."""
    certain = {
        (name, STATISTICS[statistic].roles[0])
        for statistic, names in pairs
        for name in names
        if len(set(STATISTICS[statistic].roles)) == 1
    }

    def evidence(name: str, role: Role) -> int:
        return (
            8 * (hasattr(tracers[name], "beam") == (role == "cmbkappa"))
            + 4 * ((name, role) in certain)
            + 2 * (tracers[name].quantity == _QUANTITY[role])
            + bool(re.search(_NAME_HINT[role], name, re.IGNORECASE))
        )

    ordered = {}
    for statistic, names in pairs:
        roles = STATISTICS[statistic].roles
        if missing := [name for name in names if name not in tracers]:
            raise InputError(
                f"{path}: its {statistic} rows use the tracer {missing[0]!r}, but the file holds "
                f"only {sorted(tracers)}; add that tracer."
            )
        if len(names) != len(roles):
            raise InputError(f"{path}: {statistic} rows need the tracers {roles}, not {names}.")
        forward, backward = (sum(map(evidence, order, roles)) for order in (names, names[::-1]))
        ordered[statistic, names] = names if forward >= backward else names[::-1]
    return ordered


def _bin_names(
    by_role: dict[_Pair, tuple[str, ...]], tracers: dict[str, Any]
) -> dict[Role, list[str]]:
    """List the tracers of each role in natural order, with their siblings that no row uses."""
    used: dict[Role, set[str]] = {"lens": set(), "src": set(), "cmbkappa": set()}
    for (statistic, _), names in by_role.items():
        for role, name in zip(STATISTICS[statistic].roles, names, strict=True):
            used[role].add(name)
    # Counting unused siblings keeps each bin's number when rows are removed from a file.
    for name in set(tracers).difference(*used.values()):
        owners = [role for role in used if _stem(name) in map(_stem, used[role])]
        if owners in (["lens"], ["src"]):
            used[owners[0]].add(name)
    return {role: sorted(names, key=_natural) for role, names in used.items()}


def _stem(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _natural(name: str) -> list[Any]:
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
