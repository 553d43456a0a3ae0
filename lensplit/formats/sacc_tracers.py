"""Which tracers of a SACC file are lenses, sources and the CMB, and the number of each bin."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lensplit.errors import InputError
from lensplit.vector.rows import ROLES, STATISTICS, Role, hinted_role

QUANTITIES: dict[Role, str] = {
    "lens": "galaxy_density",
    "src": "galaxy_shear",
    "cmbkappa": "cmb_convergence",
}
_BY_QUANTITY: dict[str, Role] = {quantity: role for role, quantity in QUANTITIES.items()}
_BY_QUANTITY["cluster_density"] = "lens"
_BEYOND_GALAXIES = 100.0  # a redshift

type Pair = tuple[str, tuple[str, ...]]  # a statistic, and its tracers as the file orders them
type Names = dict[Role, list[str]]

log = logging.getLogger(__name__)


def number_bins(
    pairs: Iterable[Pair], tracers: Mapping[str, Any], path: Path, *, keep_unused: bool
) -> tuple[Names, dict[Pair, tuple[int, ...]]]:
    """Return the tracers of each role in the order of their bins, and the bins of each pair.

    With ``keep_unused``, a tracer that states its role is a bin even if no row uses it.
    """
    roles_of = _assign_roles(list(dict.fromkeys(pairs)), tracers, path)
    used: dict[Role, set[str]] = {role: set() for role in ROLES}
    for (_, pair), roles in roles_of.items():
        for name, role in zip(pair, roles, strict=True):
            used[role].add(name)
    bins = {role: set(names) for role, names in used.items()}
    for name in set(tracers).difference(*used.values()):
        possible = possible_roles(tracers[name])
        stated = keep_unused and len(possible) == 1 and "cmbkappa" not in possible
        for role in possible:
            if stated or role == sibling_role(name, used):
                bins[role].add(name)
    names = {role: sorted(bins[role], key=natural_order) for role in ROLES}
    numbers = {}
    for (statistic, pair), roles in roles_of.items():
        found = [names[role].index(name) + 1 for name, role in zip(pair, roles, strict=True)]
        numbers[statistic, pair] = tuple(
            found[:: 1 if roles == STATISTICS[statistic].roles else -1]
        )
    return names, numbers


def possible_roles(tracer: Any) -> set[Role]:
    """Return the roles that a tracer's own content and ``quantity`` leave open."""
    if _mean_redshift(tracer) > _BEYOND_GALAXIES:
        return {"cmbkappa"}
    if role := _BY_QUANTITY.get(str(getattr(tracer, "quantity", ""))):
        return {role}
    if hasattr(tracer, "beam"):
        return {"cmbkappa"}
    return {"lens", "src"} if hasattr(tracer, "nz") else set(ROLES)


def sibling_role(name: str, used: Mapping[Role, Collection[str]]) -> Role | None:
    """Return the role of the galaxies named like this one but for a number.

    Counting such siblings keeps each bin's number when rows are removed from a file.
    """
    owners = [role for role in used if _stem(name) in map(_stem, used[role])]
    return owners[0] if owners in (["lens"], ["src"]) else None


def _assign_roles(
    pairs: list[Pair], tracers: Mapping[str, Any], path: Path
) -> dict[Pair, tuple[Role, ...]]:
    """Give each tracer of each pair its role. Many files reverse the order of the data type."""
    assigned: dict[Pair, tuple[Role, ...]] = {}
    in_rows: dict[str, set[Role]] = defaultdict(set)
    own = {name: possible_roles(tracers.get(name)) for _, names in pairs for name in names}

    def assign(pair: Pair, roles: tuple[Role, ...]) -> None:
        assigned[pair] = roles
        for name, role in zip(pair[1], roles, strict=True):
            in_rows[name].add(role)

    def support(names: tuple[str, ...], roles: tuple[Role, ...]) -> int:
        return sum(role in (in_rows[n] or own[n]) for n, role in zip(names, roles, strict=True))

    for statistic, names in pairs:
        roles = STATISTICS[statistic].sacc_roles
        if len(names) != len(roles):
            raise InputError(f"{path}: {statistic} rows need the tracers {roles}, not {names}.")
        if len(set(roles)) == 1:
            assign((statistic, names), roles)
    while open_pairs := [pair for pair in pairs if pair not in assigned]:
        for statistic, names in open_pairs:
            roles = STATISTICS[statistic].sacc_roles
            if margin := support(names, roles) - support(names, roles[::-1]):
                assign((statistic, names), roles if margin > 0 else roles[::-1])
        if not any(pair in assigned for pair in open_pairs):
            first = open_pairs[0]
            alike = [names for statistic, names in open_pairs if statistic == first[0]]
            assign(first, _by_order(first[0], alike, tracers, path))
    return assigned


def _by_order(
    statistic: str, pairs: list[tuple[str, ...]], tracers: Mapping[str, Any], path: Path
) -> tuple[Role, ...]:
    """Follow the data type for the first pair, unless two of three signs show it reversed.

    The signs are the two names, and lenses that would lie behind their sources on the whole.
    """
    roles = STATISTICS[statistic].sacc_roles
    hints = map(hinted_role, pairs[0])
    against = sum(
        (hint == other) - (hint == role)
        for hint, role, other in zip(hints, roles, roles[::-1], strict=True)
    )
    depth = {
        role: sum(_mean_redshift(tracers.get(name)) for name in names)
        for role, names in zip(roles, zip(*pairs, strict=True), strict=True)
    }
    behind = depth.get("lens", np.nan) > depth.get("src", np.nan)
    if against + behind >= 2:
        return roles[::-1]
    if behind:
        log.warning(
            "%s: by the order of SACC's data type, %s holds the lenses, though they lie behind "
            "the sources. If that is wrong, give each tracer its `quantity`.",
            *(path, pairs[0][roles.index("lens")]),
        )
    return roles


def _mean_redshift(tracer: Any) -> float:
    """Return NaN for a tracer with no n(z)."""
    if getattr(tracer, "nz", None) is None:
        return np.nan
    weights = np.clip(np.nan_to_num(tracer.nz), 0, 1e300)
    return float(np.average(tracer.z, weights=weights)) if weights.any() else np.nan


def _stem(name: str) -> str:
    return re.sub(r"\d+", "", name)


def natural_order(name: str) -> list[Any]:
    """Return a key that sorts bin 2 before bin 10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
