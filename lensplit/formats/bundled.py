"""Finding a data file by its path, or by the name of a bundled one."""

from importlib.resources import files
from pathlib import Path
from typing import Any

from lensplit.errors import InputError
from lensplit.formats.reader import read_vector
from lensplit.vector.data import DataVector

BUNDLED = Path(str(files("lensplit") / "data"))


def locate(data_file: Any) -> Path:
    """Return a path, or the bundled file of that name if the working directory has none."""
    bundled = sorted(path.name for path in BUNDLED.glob("*.fits"))
    if not isinstance(data_file, str | Path):
        raise InputError(f"`data_file` is {data_file!r}; give a path, or one of {bundled}.")
    path = Path(data_file).expanduser()
    if not path.exists() and str(data_file) in bundled:
        return BUNDLED / path
    if path.is_file():
        return path
    remedy = (
        "Assemble it with `lensplit-covariance des-y1-planck`, whose --help lists its inputs"
        if path.name == "des_y1_planck_5x2pt.fits"
        else f"Give a path from the working directory, or a bundled name: {', '.join(bundled)}"
    )
    raise InputError(f"There is no data file {path.absolute()}. {remedy}.")


def read(data_file: Path | str, **supplement: Any) -> DataVector:
    """Read a data file, or a bundled one. The keywords supply what the file lacks."""
    return read_vector(locate(data_file), **supplement)
