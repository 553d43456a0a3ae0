"""The two files that a covariance command writes: the data and the report figure."""

from collections.abc import Mapping
from pathlib import Path

from covariance.report import KeptBack, report_figure
from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.formats.atomic import refuse_existing
from lensplit.formats.sacc_file import write_sacc
from lensplit.formats.vector import DataVector
from measurement.figures import save


class Outputs:
    """Checks the paths when it is made, so that no work is spent on what cannot be written."""

    def __init__(self, data_file: Path, *, figures: bool, overwrite: bool) -> None:
        if data_file.is_dir():
            raise InputError(f"{data_file} is a folder; give `output` the name of a file.")
        self._data_file, self._overwrite = data_file, overwrite
        self._figure = data_file.with_name(f"{data_file.stem}_covariance.png") if figures else None
        for path in filter(None, (data_file, self._figure)):
            refuse_existing(path, overwrite=overwrite)

    def write(
        self, vector: DataVector, parts: Mapping[str, Array], kept_back: KeptBack | None = None
    ) -> str:
        """Write both files, and return a line that says so."""
        write_sacc(vector, self._data_file, overwrite=self._overwrite)
        kind = "simulated rows" if vector.simulated else "rows"
        message = f"Wrote {self._data_file} ({len(vector.rows)} {kind})"
        if self._figure:
            save(report_figure(vector, parts, kept_back), self._figure, overwrite=self._overwrite)
            message += f" and {self._figure}"
        return message + "."
