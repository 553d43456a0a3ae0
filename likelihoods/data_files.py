"""Finding the file that a likelihood names."""

from collections.abc import Mapping
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from types import MappingProxyType
from typing import Any

from lensplit.errors import InputError
from lensplit.formats.reader import Supplement
from lensplit.formats.vector import DataVector

BUNDLED = Path(str(files("lensplit") / "data"))


def load(data_file: Any, options: Mapping[str, Any] = MappingProxyType({})) -> DataVector:
    """Read a path, or the bundled file of that name if the working directory has none.

    ``options`` are the likelihood's, which may supplement the file.
    """
    given = {name: options[name] for name in Supplement.model_fields if options.get(name)}
    bundled = sorted(path.name for path in BUNDLED.glob("*.fits"))
    if not isinstance(data_file, str | Path):
        raise InputError(f"`data_file` is {data_file!r}; give a path, or one of {bundled}.")
    path = Path(data_file).expanduser()
    if not path.exists() and str(data_file) in bundled:
        path = BUNDLED / path
    if not path.is_file() and path.name == "des_y1_planck_5x2pt.fits":
        raise InputError(
            f"There is no {path.absolute()}. Assemble it with `lensplit-covariance des-y1-planck`, "
            "whose --help lists the public files that it needs, or set `data_file`."
        )
    if not path.is_file():
        raise InputError(
            f"There is no data file {path.absolute()}. Give `data_file` a path from the working "
            f"directory, or the name of a bundled file: {', '.join(bundled)}."
        )
    # These involve other files, whose changes the date of this one would not show.
    if given or path.suffix.lower() == ".dataset":
        return Supplement.parse(given, "The likelihood").read_for_cuts(path)
    status = path.stat()
    return _read_once(path.absolute(), status.st_ino, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=2)
def _read_once(path: Path, *_identity: int) -> DataVector:
    """Cobaya asks for a likelihood's parameters before it creates it, and both need the file."""
    return Supplement().read_for_cuts(path)
