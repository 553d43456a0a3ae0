"""Small text tables, as people and spreadsheets save them."""

import re
from pathlib import Path

import numpy as np

from lensplit.arrays import Array
from lensplit.errors import InputError


def read_fields(path: Path) -> list[tuple[int, list[str]]]:
    """Return the number and fields of each line that is neither empty nor a comment."""
    lines = []
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text; save it as plain UTF-8.")
    for number, line in enumerate(text.splitlines(), 1):
        content = line.partition("#")[0].replace('"', " ").replace("\u2212", "-").strip()
        # A comma beside another separator may be a decimal comma: leave it to be refused.
        separated = re.search(r"[;|\t]|[^,\s] +[^,\s]", content)
        fields = re.split(r"[;|\s]+" if separated else r"[,\s]+", content)
        if fields := [field for field in fields if field]:
            lines.append((number, fields))
    return lines


def read_numbers(path: Path) -> Array:
    """Return a table of numbers, shape (n_row, n_column), skipping titles above its first row."""
    rows: list[Array] = []
    for number, fields in read_fields(path):
        try:
            row = np.array(fields, dtype=float)
        except ValueError as error:
            if rows or all(re.match(r"[-+]?\.?\d", field) for field in fields):
                raise InputError(
                    f"{path}, line {number}: {error}; write plain numbers with a decimal point, "
                    "and start comments with #."
                ) from None
            continue
        if rows and len(row) != len(rows[0]):
            raise InputError(
                f"{path}, line {number} has {len(row)} columns and the first row {len(rows[0])}; "
                "fill every column."
            )
        rows.append(row)
    if not rows:
        raise InputError(f"{path} holds no row of numbers.")
    return np.array(rows)
