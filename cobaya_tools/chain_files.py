"""The files that hold a chain's samples."""

from pathlib import Path
from typing import Any

import numpy as np

from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.formats.atomic import atomic_path
from lensplit.formats.reading import ends_in_line_break


def sample_files(root: Path) -> list[Path]:
    """Return the files <root>.1.txt, <root>.2.txt, ..."""
    prefix = root.name + "."
    files = (path for path in root.parent.glob("*.txt") if path.name.startswith(prefix))
    return sorted(path for path in files if path.stem.removeprefix(prefix).isdigit())


def write_samples(
    model: Any, points: Array, weights: Array, table: Array, path: Path, temperature: float = 1
) -> None:
    """Write Cobaya's columns, whole or not at all, given rows from ``evaluation.evaluate``."""
    from cobaya.collection import SampleCollection

    priors, likes, derived = np.hsplit(table, np.cumsum([len(model.prior), len(model.likelihood)]))
    prior, like = priors.sum(axis=1), likes.sum(axis=1)
    columns = [
        weights,
        -(prior + like) / temperature,
        points,
        derived,
        -prior,
        -priors,
        -2 * like,
        -2 * likes,
    ]
    with atomic_path(path, overwrite=True) as scratch:
        np.savetxt(
            scratch,
            np.column_stack(columns),
            "%.10g",
            header=" ".join(SampleCollection(model).columns),
        )


def refuse_torn(root: Path) -> None:
    """Stop at a sample that is cut short, which could pass for a whole one."""
    for path in sample_files(root):
        if not ends_in_line_break(path):
            raise InputError(
                f"{path} ends in a half-written line. If the chain is running, try again; if not, "
                f"run `lensplit repair {root}`."
            )
