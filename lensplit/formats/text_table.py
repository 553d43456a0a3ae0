"""Small text tables, as people and spreadsheets save them."""

import re
from pathlib import Path

import numpy as np

from lensplit.arrays import Array
from lensplit.errors import InputError

_COMMENT = re.compile(r"#(?!N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?).*")  # not a spreadsheet's error
_NUMBER = re.compile(r"[-+]?\.?\d")
_FRACTION = re.compile(r"[-+]?(\d*\.\d+|\d+(?=e))(e[-+]?\d+)?", re.IGNORECASE)


def read_fields(path: Path) -> list[tuple[int, list[str]]]:
    """Return the number and fields of each line that is neither empty nor a comment."""
    lines = []
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text; save it as plain UTF-8.")
    for number, line in enumerate(text.splitlines(), 1):
        content = _COMMENT.sub("", line).replace('"', " ").replace("\u2212", "-").strip()
        # A comma beside another separator may be a decimal comma: leave it to be refused.
        separated = re.search(r"[;|\t]|[^,\s] +[^,\s]", content)
        fields = re.split(r"[;|\s]+" if separated else r"[,\s]+", content)
        if fields := [field for field in fields if field]:
            lines.append((number, fields))
    return lines


def read_numbers(path: Path) -> Array:
    """Return a table of numbers, shape (n_row, n_column), skipping titles above its first row."""
    lines = read_fields(path)
    rows: list[Array] = []
    for index, (number, fields) in enumerate(lines):
        try:
            row = np.array(fields, dtype=float)
        except ValueError as error:
            if rows or not _is_title(fields, lines[index + 1 : index + 2]):
                raise InputError(
                    f"{path}, line {number}: {error}; write plain numbers with a decimal point, "
                    "remove columns of text, and start comments with #."
                ) from None
            continue
        if rows and len(row) != len(rows[0]):
            raise InputError(
                f"{path}, line {number} has {len(row)} columns and the first row {len(rows[0])}; "
                "fill every column."
            )
        if not np.isfinite(row[0]):
            raise InputError(
                f"{path}, line {number} starts with {fields[0]}; give a finite number."
            )
        rows.append(row)
    if not rows:
        raise InputError(f"{path} holds no row of numbers.")
    return np.array(rows)


def _is_title(fields: list[str], below: list[tuple[int, list[str]]]) -> bool:
    """Tell a title or a header from a row of data with a faulty cell."""
    numbers = numbers_among(fields)
    n_below = sum(len(numbers_among(following)) for _, following in below)
    like_data = len(numbers) >= n_below - 1 > 0 and any(map(_FRACTION.fullmatch, numbers))
    return not (like_data or all(map(_NUMBER.match, fields)))


def numbers_among(fields: list[str]) -> list[str]:
    """Return what looks like numbers, whichever separator a faulty line has."""
    return list(filter(_NUMBER.match, ",".join(fields).split(",")))
