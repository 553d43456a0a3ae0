"""A folder of finished mocks, all made with the same settings."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from covariance.split.settings import MockParameters, MockRun
from covariance.split.survey import MockSurvey
from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.formats.atomic import atomic_path, write_text
from lensplit.formats.reading import reading
from lensplit.vector.cuts import split_settings

_METHOD = 1  # raise this with any change to what a seed gives
# What a folder means if it is older than a setting. A new key of ``describe`` needs an entry.
_ASSUMED: dict[str, Any] = MockParameters().model_dump()


def _digest(arrays: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for array in map(np.asarray, arrays):
        # Single precision hides the last bits of anything computed.
        digest.update(array.astype("<i8" if array.dtype.kind == "i" else "<f4").tobytes())
    return digest.hexdigest()[:16]


def describe(settings: MockRun, survey: MockSurvey) -> dict[str, Any]:
    """Return all that a mock depends on, beside its number. Arrays are given by a digest."""
    vector, mask = survey.vector, survey.coverage
    aperture, mean_count, n_quantiles = split_settings(vector)
    return settings.params.model_dump() | {
        "method": _METHOD,
        "seed": settings.seed,
        "lmax": survey.lmax,
        "nside": survey.nside_lines,
        "nside_lines": settings.nside_lines or survey.nside_lines,
        "aperture_arcmin": aperture,
        "mean_count": mean_count,
        "n_quantiles": n_quantiles,
        "max_masked_fraction": survey.max_masked_fraction,
        "rows": _digest((*r.bins, r.quantile, r.theta_min, r.theta_max) for r in vector.rows),
        "redshifts": _digest([*vector.lenses, *vector.sources]),
        "mask": _digest([mask.nside, mask.frame == "galactic", mask.pixels, mask.values]),
        "sources": _digest(array for source in survey.sources for array in source),
    }


def recorded(folder: Path) -> dict[str, Any]:
    """Return the settings of the mocks in a folder, or nothing if it holds none."""
    record = folder / "settings.json"
    if not any(folder.glob("mock_*.npy")):
        return {}
    if not record.exists():
        raise InputError(f"{folder} holds mocks but no settings.json; choose another `folder`.")
    with reading(record, "the settings of mocks"):
        return _ASSUMED | json.loads(record.read_text(encoding="utf-8"))


class Store:
    """``settings.json``, and a file for each mock: its two parts, shape (2, n_row)."""

    def __init__(self, folder: Path, description: dict[str, Any], n_rows: int) -> None:
        self.folder, self.description, self._n_rows = folder, description, n_rows
        old = recorded(folder) or description
        if changed := [key for key, value in description.items() if old.get(key) != value]:
            changes = (f"{key} was {old.get(key)} and is {description[key]}" for key in changed)
            raise InputError(
                f"The mocks in {folder} have other settings ({'; '.join(changes)}). Restore "
                "those, choose another `folder`, or delete this one."
            )

    def record_settings(self) -> None:
        """Claim the folder for these settings."""
        text = json.dumps(self.description, indent=1)
        write_text(self.folder / "settings.json", text, overwrite=True)

    def path(self, index: int) -> Path:
        """Return the file of a mock."""
        return self.folder / f"mock_{index:05d}.npy"

    def missing(self, n_mocks: int) -> list[int]:
        """Return which of the first ``n_mocks`` are still to be made."""
        return [index for index in range(n_mocks) if not self.path(index).exists()]

    def save(self, index: int, parts: Array) -> None:
        """Write a mock, whole or not at all."""
        if not np.isfinite(parts).all():
            raise InputError(f"Mock {index} has a bin without pairs; check the mask and the bins.")
        with atomic_path(self.path(index), overwrite=True) as scratch:
            np.save(scratch, parts)

    def load(self, n_mocks: int) -> Array:
        """Return the first mocks, shape (n_mocks, 2, n_row)."""
        mocks = np.empty((n_mocks, 2, self._n_rows))
        for index in range(n_mocks):
            with reading(self.path(index), "a mock; delete it to make it again"):
                mocks[index] = np.load(self.path(index)).reshape(mocks.shape[1:])
        return mocks
