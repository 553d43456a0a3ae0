"""The two files that a covariance command writes: the data and the report figure."""

from collections.abc import Mapping
from pathlib import Path

from covariance.report import KeptBack, report_figure
from lensplit.arrays import Array
from lensplit.figures import save_figure
from lensplit.formats.atomic import check_outputs
from lensplit.formats.sacc_file import write_sacc
from lensplit.vector.data import DataVector


class Outputs:
    """Checks the paths when it is made, so that no work is spent on what cannot be written."""

    def __init__(self, data_file: Path, *, figures: bool, overwrite: bool) -> None:
        self._data_file, self._overwrite = data_file, overwrite
        self._figure = data_file.with_name(f"{data_file.stem}_covariance.png") if figures else None
        check_outputs(data_file, self._figure, overwrite=overwrite)

    def write(
        self, vector: DataVector, parts: Mapping[str, Array], kept_back: KeptBack | None = None
    ) -> str:
        """Write both files, and return a line that says so."""
        write_sacc(vector, self._data_file, overwrite=self._overwrite)
        kind = "simulated rows" if vector.simulated else "rows"
        message = f"Wrote {self._data_file} ({len(vector.rows)} {kind})"
        if self._figure:
            save_figure(
                report_figure(vector, parts, kept_back), self._figure, overwrite=self._overwrite
            )
            message += f" and {self._figure}"
        return message + "."
