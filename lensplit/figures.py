"""What the figures of every command share."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from lensplit.errors import InputError
from lensplit.formats.atomic import atomic_path


def save_figure(
    figure: Figure, path: Path, *, overwrite: bool, dpi: int = 110, **more: Any
) -> None:
    """Write a figure atomically, in the format that its name ends with."""
    if (kind := path.suffix[1:].lower()) not in figure.canvas.get_supported_filetypes():
        raise InputError(f"Matplotlib cannot write {path}; end the name in .png, .pdf or .svg.")
    with atomic_path(path, overwrite=overwrite) as scratch:
        figure.savefig(scratch, format=kind, dpi=dpi, **more)
