"""Finished parts of a measurement, kept on disk so that an interrupted run resumes."""

import hashlib
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from lensplit import __version__
from lensplit.arrays import Array
from lensplit.formats.atomic import atomic_path
from lensplit.formats.reading import reading
from measurement.parallel import Team


@dataclass(frozen=True)
class Checkpoints:
    """A folder of arrays, filed under a digest of their inputs. With no folder, nothing is kept."""

    folder: Path | None = None

    def given(self, inputs: Iterable[Any]) -> Self:
        """Return those that were computed from exactly these arrays and numbers."""
        if self.folder is None:
            return self
        digest = hashlib.sha256(__version__.encode())
        for array in map(np.ascontiguousarray, inputs):
            digest.update(str(array.shape).encode())
            digest.update(array.data)
        return type(self)(self.folder / f"inputs_{digest.hexdigest()[:16]}")

    def _load(self, name: str) -> Array | None:
        if self.folder is None or not (path := self.folder / f"{name}.npy").exists():
            return None
        with reading(path, "part of a measurement; delete it to compute it again"):
            return np.load(path)

    def _save(self, name: str, array: Array) -> Array:
        if self.folder is not None:
            with atomic_path(self.folder / f"{name}.npy", overwrite=True) as scratch:
                np.save(scratch, array)
        return array

    def recall(self, name: str, compute: Callable[[], Array]) -> Array:
        """Return a part that one process computes, from disk if it is there."""
        found = self._load(name)
        return self._save(name, compute()) if found is None else found

    def recall_together(self, name: str, compute: Callable[[], Array], team: Team) -> Array:
        """Do the same for a part that all ranks compute together."""
        found = team.from_leader(self._load(name) if team.leads else None)
        if found is not None:
            return found
        return self._save(name, compute()) if team.leads else compute()

    def discard(self) -> None:
        """Delete every part, once the result is safely written."""
        if self.folder is not None and self.folder.exists():
            for parts in self.folder.glob("inputs_*"):
                shutil.rmtree(parts)
            if not any(self.folder.iterdir()):
                self.folder.rmdir()


NO_CHECKPOINTS = Checkpoints()
