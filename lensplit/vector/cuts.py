"""Which rows of a data vector enter a fit."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

from lensplit.errors import InputError
from lensplit.vector.data import DataVector
from lensplit.vector.rows import DENSITY_SPLIT, STATISTICS, TWO_POINT, Row, ordered_bins

type Range = tuple[float, float]
_ANY = 0  # the bin number that stands for "*"
_ALL_ANGLES: Range = (0.0, float("inf"))


def select_two_point(
    vector: DataVector,
    statistics: Sequence[str] | str | None = None,
    cuts: Mapping[str, Any] | None = None,
    *,
    theta_min: float | None = None,
    theta_max: float | None = None,
    source_bins: Sequence[int] | None = None,
) -> DataVector:
    """Keep the two-point rows of ``statistics`` (default: all) whose angle passes ``cuts``.

    ``cuts`` maps a statistic to ``[min, max]`` in arcmin, or to a mapping from pairs such as
    ``"1,2"``, ``"1,*"`` or ``"*,*"`` to such a range or to ``"drop"``. The most specific pair
    decides. The other options apply to every statistic, on top of ``cuts``.
    """
    present = _present(vector, TWO_POINT, "two-point")
    if isinstance(statistics, str):
        statistics = statistics.replace(",", " ").split()
    wanted = present if statistics is None else [_statistic(s, "statistics") for s in statistics]
    known = [*present, *str(vector.metadata.get("cut_away", "")).split()]
    if absent := [name for name in wanted if name not in known]:
        raise InputError(f"`statistics` names {absent}, but {vector.origin} holds only {present}.")
    if not isinstance(cuts, Mapping | None):
        raise InputError(f"`cuts` is {cuts!r}; write a mapping such as {{xip: [7, 250]}}.")
    entries = {_statistic(name, "cuts"): entry for name, entry in (cuts or {}).items()}
    ranges = {name: _ranges(name, entry, vector) for name, entry in entries.items()}
    smallest, largest = _range([theta_min, theta_max], "`theta_min/max`")
    source_bins = _subset(
        source_bins, list(range(1, len(vector.sources) + 1)), "source_bins", vector
    )

    def passes(row: Row) -> bool:
        rules = ranges.get(row.statistic, {})
        i, j = row.bins
        candidates = [(i, j), (i, _ANY), (_ANY, j), (_ANY, _ANY)]
        low, high = next((rules[pair] for pair in candidates if pair in rules), _ALL_ANGLES)
        lensed = all(role != "src" or number in source_bins for role, number in row.tracers)
        return lensed and max(low, smallest) <= row.theta <= min(high, largest)

    kept = [i for i, row in enumerate(vector.rows) if row.statistic in wanted and passes(row)]
    vector.refuse_faults(kept, wanted)
    return _take_some(vector, kept, "`statistics`, `cuts` and the other cuts")


def select_density_split(
    vector: DataVector,
    *,
    statistics: Sequence[str] | None = None,
    theta_min: float | None = None,
    theta_max: float | None = None,
    quantiles: Sequence[int] | None = None,
    source_bins: Sequence[int] | None = None,
) -> DataVector:
    """Keep the density-split rows asked for; the defaults are those of Gruen et al. (2018), V.

    They drop angles inside the aperture, and the middle quantile, which the others determine.
    """
    present = _present(vector, DENSITY_SPLIT, "density-split")
    aperture, _, n_quantiles = split_settings(vector)
    low, high = _range([aperture if theta_min is None else theta_min, theta_max], "`theta_min/max`")
    in_file = sorted({row.quantile for row in vector.rows if row.statistic in DENSITY_SPLIT})
    if quantiles is None:
        complete = len(in_file) == n_quantiles
        quantiles = [q for q in in_file if not complete or q != n_quantiles // 2 + 1]
    sources = list(range(1, len(vector.sources) + 1))
    statistics = _subset(statistics, present, "statistics", vector)
    quantiles = _subset(quantiles, in_file, "quantiles", vector)
    source_bins = _subset(source_bins, sources, "source_bins", vector)
    if len(set(quantiles)) == n_quantiles:
        raise InputError(
            f"`quantiles` names all {n_quantiles}, but any one follows from the others, which "
            "makes the covariance singular; leave one out."
        )
    kept = [
        i
        for i, row in enumerate(vector.rows)
        if row.statistic in statistics
        and row.quantile in quantiles
        and (
            row.statistic == "split_counts"
            or (low <= row.theta <= high and row.bins[1] in source_bins)
        )
    ]
    vector.refuse_faults(kept, statistics)
    if "split_shear" in statistics and not any(vector.rows[i].theta for i in kept):
        kept = []  # the counts alone are a choice to make through `statistics`
    return _take_some(vector, kept, "`theta_min`, `theta_max`, `quantiles` and `source_bins`")


def split_settings(vector: DataVector) -> tuple[float, float, int]:
    """Return the aperture radius [arcmin], the mean count and the number of quantiles."""
    values = []
    for key in ("aperture_arcmin", "mean_count", "n_quantiles"):
        value = vector.metadata.get(key)
        if not isinstance(value, Real) or not float(value) > 0:
            raise InputError(
                f"{vector.origin}: the metadata entry {key} is {value!r}; a density-split file "
                "needs a positive number there."
            )
        values.append(float(value))
    return values[0], values[1], int(values[2])


def _present(vector: DataVector, family: Collection[str], label: str) -> list[str]:
    if present := [name for name in vector.statistics if name in family]:
        return present
    raise InputError(
        f"{vector.origin} holds {vector.statistics} and no {label} statistic; use the likelihood "
        "that goes with the file."
    )


def _take_some(vector: DataVector, kept: list[int], options: str) -> DataVector:
    if not kept:
        angles = [row.theta for row in vector.rows if row.theta] or [0.0]
        raise InputError(
            f"The cuts leave no row of {vector.origin}, whose angles run from {min(angles):.3g} "
            f"to {max(angles):.3g} arcmin; loosen {options}."
        )
    return vector.take(kept)


def _subset(chosen: Any, available: list[Any], option: str, vector: DataVector) -> list[Any]:
    if chosen is None:
        return available
    chosen = list(chosen) if isinstance(chosen, list | tuple) else [chosen]
    if any(item not in available for item in chosen):
        raise InputError(f"`{option}` is {chosen}; {vector.origin} offers {available}.")
    return chosen


def _statistic(name: Any, option: str) -> str:
    for known in TWO_POINT:
        if str(name).lower() in (known, STATISTICS[known].sacc_type.lower()):
            return known
    raise InputError(f"`{option}` names {name!r}; the statistics are {', '.join(TWO_POINT)}.")


def _ranges(statistic: str, entry: Any, vector: DataVector) -> dict[tuple[int, ...], Range]:
    roles = STATISTICS[statistic].roles
    ranges = {}
    for key, limits in (entry if isinstance(entry, Mapping) else {"*,*": entry}).items():
        where = f"`cuts`, {statistic} {key!r}"
        parts = re.split(r"\s*,\s*|\s+", str(key).strip())
        if len(parts) == 1 and "src" not in roles[1:]:
            parts.append(parts[0] if roles[1] == "lens" else "*")
        if len(parts) != 2 or not all(re.fullmatch(r"\*|[1-9]\d*", part) for part in parts):
            raise InputError(f"{where}: write a pair of bins from 1, such as '1,2' or '1,*'.")
        pair = tuple(_ANY if part == "*" else int(part) for part in parts)
        for role, number in zip(roles, pair, strict=True):
            if statistic in vector.statistics and number > vector.bins(role):
                raise InputError(f"{where}: {vector.origin} has {vector.bins(role)} {role} bin(s).")
        pair = pair if _ANY in pair else ordered_bins(statistic, pair)
        ranges[pair] = (0.0, 0.0) if limits == "drop" else _range(limits, where)
    return ranges


def _range(limits: Any, where: str) -> Range:
    if isinstance(limits, list | tuple) and len(limits) == 2:
        with suppress(TypeError, ValueError):
            low, high = (
                d if x is None else float(x) for x, d in zip(limits, _ALL_ANGLES, strict=True)
            )
            if 0 <= low < high:
                return low, high
    raise InputError(f"{where}: found {limits!r}; write a smaller and a larger angle in arcmin.")
