"""Which tracers of a SACC file are lenses, sources and the CMB, and the number of each bin."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lensplit.errors import InputError
from lensplit.formats.rows import NAME_HINTS, STATISTICS, Role

QUANTITIES = {"lens": "galaxy_density", "src": "galaxy_shear", "cmbkappa": "cmb_convergence"}

type _Pair = tuple[str, tuple[str, ...]]  # a statistic, and its tracers as the file orders them


def number_bins(
    pairs: Sequence[_Pair], tracers: dict[str, Any], path: Path
) -> tuple[dict[Role, list[str]], dict[_Pair, tuple[int, ...]]]:
    """Return the tracers of each role in the order of their bins, and the bins of each pair."""
    by_role = _tracers_by_role(dict.fromkeys(pairs), tracers, path)
    names = _bin_names(by_role, tracers)
    if len(names["cmbkappa"]) > 1:
        raise InputError(f"{path} has the CMB maps {names['cmbkappa']}; keep one in a file.")
    return names, {
        pair: tuple(
            names[role].index(name) + 1
            for role, name in zip(STATISTICS[pair[0]].roles, ordered, strict=True)
        )
        for pair, ordered in by_role.items()
    }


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
        tracer = tracers.get(name)
        return (
            8 * hasattr(tracer, "beam" if role == "cmbkappa" else "nz")
            + 4 * ((name, role) in certain)
            + 2 * (getattr(tracer, "quantity", None) == QUANTITIES[role])
            + bool(re.search(NAME_HINTS[role], name, re.IGNORECASE))
        )

    ordered = {}
    for statistic, names in pairs:
        roles = STATISTICS[statistic].roles
        if len(names) != len(roles):
            raise InputError(f"{path}: {statistic} rows need the tracers {roles}, not {names}.")
        forward, backward = (
            sum(map(evidence, order, roles, strict=True)) for order in (names, names[::-1])
        )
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
    return {role: sorted(names, key=natural_order) for role, names in used.items()}


def _stem(name: str) -> str:
    return re.sub(r"\d+", "", name)


def natural_order(name: str) -> list[Any]:
    """Return a key that sorts bin 2 before bin 10."""
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
