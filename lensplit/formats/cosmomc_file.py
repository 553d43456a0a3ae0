"""The CosmoMC ``.dataset`` form of DES Y1, which ``cobaya-install`` fetches."""

import math
from pathlib import Path

import numpy as np
from getdist import IniFile

from lensplit.errors import InputError
from lensplit.formats.text_table import numbers_among, read_fields, read_numbers
from lensplit.vector.data import DataVector, Nz, refuse_oversized
from lensplit.vector.rows import TWO_POINT, Row, ordered_bins


def read_dataset(path: Path) -> DataVector:
    """Read the rows that the dataset's own ``data_selection`` and ``used_data_types`` keep."""
    settings = {key.lower(): text.strip('"') for key, text in IniFile(str(path)).params.items()}

    def file(key: str) -> Path:
        if key not in settings:
            raise InputError(f"{path} has no line '{key} = FILE'; add it.")
        return path.parent / settings[key]

    def distributions(key: str) -> tuple[Nz, ...]:
        if key not in settings:
            return ()
        _, z, _, *columns = read_numbers(file(key)).T
        return tuple(Nz(z, column) for column in columns)

    if "like_approx" in settings:
        raise InputError(f"{path} holds CMB band powers; it is for likelihoods.PlanckLensing.")
    statistics = settings.get("data_types", "").split()
    if not statistics or set(statistics) - set(TWO_POINT):
        raise InputError(f"{path}: data_types is {statistics}; choose among {TWO_POINT}.")
    theta = dict(enumerate(read_numbers(file("theta_bins_file")).ravel().tolist(), 1))
    rows, values = [], []
    for statistic in statistics:
        table = file(f"measurements[{statistic}]")
        for first, second, angle, value in read_numbers(table):
            if angle not in theta:
                raise InputError(f"{table} uses angle {angle:g}; count from 1 to {len(theta)}.")
            rows.append(Row(statistic, (int(first), int(second)), theta[angle]))
            values.append(value)
    refuse_oversized(len(rows), str(path))
    vector = DataVector(
        rows=tuple(rows),
        values=np.array(values),
        covariance=np.loadtxt(file("cov_file"), ndmin=2),
        lenses=distributions("nz_gal_file"),
        sources=distributions("nz_file"),
        metadata={"theta_unit": "arcmin"},
        origin=str(path),
    )
    used = settings.get("used_data_types", "").split() or statistics
    ranges = _selection(file("data_selection"))
    kept = []
    for index, row in enumerate(rows):
        low, high = ranges.get((row.statistic, ordered_bins(row.statistic, row.bins)), (0, 0))
        if row.statistic in used and low < row.theta < high:
            kept.append(index)
    if not kept:
        raise InputError(f"{file('data_selection')} keeps no row of {used}; list some angles.")
    return vector.take(kept)


def _selection(path: Path) -> dict[tuple[str, tuple[int, ...]], tuple[float, float]]:
    ranges: dict[tuple[str, tuple[int, ...]], tuple[float, float]] = {}
    for number, fields in read_fields(path):
        if not ranges and len(numbers_among(fields)) < 3 and fields[0].lower() not in TWO_POINT:
            continue  # a title or a header
        try:
            statistic, (first, second, low, high) = fields[0].lower(), map(float, fields[1:])
            if first % 1 or second % 1 or math.isnan(low + high):
                raise ValueError
            ranges[statistic, ordered_bins(statistic, (int(first), int(second)))] = (low, high)
        except KeyError, ValueError:
            raise InputError(
                f"{path}, line {number}: found {' '.join(fields)!r}; write a statistic, two bins "
                "and two angles, such as 'xip 1 2 7.2 250'."
            ) from None
    return ranges
