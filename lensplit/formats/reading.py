"""What every reader says of a file that is missing or damaged."""

import csv
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

from yaml import YAMLError

from lensplit.errors import InputError

# A warning arrives here only if its reader has made it an error, as for a truncated FITS file.
_COMPLAINTS = (
    *(OSError, EOFError, zlib.error, BadZipFile, YAMLError, RuntimeError, UserWarning),
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError, csv.Error),
)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn a library's complaint about ``path`` into a message that names the file."""
    if not path.is_file():
        raise InputError(f"There is no file {path.absolute()}; check the path.")
    try:
        yield
    except InputError:
        raise
    except _COMPLAINTS as error:
        raise InputError(
            f"{path} cannot be read as {kind} ({str(error).strip()}); "
            "check that it is one, and that it is complete."
        ) from error


def ends_in_line_break(path: Path) -> bool:
    """Tell whether the last line of a text file is whole."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 1, 0))
        return file.read() in (b"\n", b"\r")
