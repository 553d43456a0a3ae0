"""Outputs that appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lensplit.errors import InputError


def refuse_existing(path: Path, *, overwrite: bool) -> None:
    """Stop before any work is spent on an output that may not be replaced."""
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists; choose another name, or pass --overwrite.")


@contextmanager
def atomic_path(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch path of the same name, and move it to ``path`` if the block succeeds."""
    refuse_existing(path, overwrite=overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        scratch = Path(folder) / path.name
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
