"""Outputs that appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lensplit.errors import InputError


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(
            f"Could not write {path} ({error.strerror or error}); make room or choose another "
            "folder, and run this again."
        ) from error


def check_outputs(*paths: Path | None, overwrite: bool) -> None:
    """Stop before any work is spent on outputs that cannot be written. None is no output."""
    for path in filter(None, paths):
        with _writing(path):
            if path.is_dir():
                raise InputError(f"{path} is a folder; give the output the name of a file.")
            if path.exists() and not overwrite:
                raise InputError(
                    f"{path} already exists; choose another name, or pass --overwrite."
                )
            folder = next(parent for parent in path.absolute().parents if parent.exists())
            with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
                probe.write(b"\0")


@contextmanager
def atomic_path(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch path of the same name, and move it to ``path`` if the block succeeds."""
    check_outputs(path, overwrite=overwrite)
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
            scratch = Path(folder) / path.name
            yield scratch
            with scratch.open("rb") as written:
                os.fsync(written.fileno())
            scratch.replace(path)


def write_text(path: Path, text: str, *, overwrite: bool = False) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path, overwrite=overwrite) as scratch:
        scratch.write_text(text, encoding="utf-8")
