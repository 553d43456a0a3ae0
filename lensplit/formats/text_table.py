"""Small text tables, as people and spreadsheets save them."""

import csv
import itertools
import re
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from lensplit.arrays import Array
from lensplit.errors import InputError

_COMMENT = re.compile(r"#(?!N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?).*")  # not a spreadsheet's error
_NUMBER = re.compile(r"[-+]?\.?\d")
_FRACTION = re.compile(r"[-+]?(\d*\.\d+|\d+(?=e))(e[-+]?\d+)?", re.IGNORECASE)
_HEAD = 1000  # how many lines down a file its column names may stand


def lines_of(path: Path) -> Iterator[str]:
    """Yield the lines of a text file."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line in file:
            if "\0" in line:
                raise InputError(f"{path} is not UTF-8 text; save it as plain UTF-8.")
            yield line


def head_of(path: Path) -> list[str]:
    """Return the lines among which the names of the columns must be."""
    return list(itertools.islice(lines_of(path), _HEAD))


def is_row(line: str) -> bool:
    """Tell whether a line holds more than a comment and separators."""
    return bool(line.partition("#")[0].strip(' ,;|"\t\n'))


def column_names(head: list[str], expected: Callable[[str], object]) -> tuple[int, list[str]]:
    """Return how many lines precede the rows, and the names of the columns, if there are any.

    Among titles, comments and units, the names are the line that is as wide as the rows and has
    the most ``expected`` names.
    """
    cells = [_cells(line.lstrip("# ").partition("#")[0]) for line in head]
    counts = [sum(bool(_NUMBER.match(cell)) for cell in line) for line in cells]
    rows = [i for i, line in enumerate(head) if is_row(line) and counts[i]]
    width = statistics.mode(len(cells[i]) for i in rows[::-1]) if rows else None
    rows = [i for i in rows if len(cells[i]) == width]
    n_numbers = statistics.mode(counts[i] for i in rows[::-1]) if rows else 1
    first = next((i for i in rows if counts[i] >= n_numbers), len(head))
    # Rows may end in a separator, or lack their last values.
    filled = max((sum(map(bool, cells[i])) for i in rows), default=None)
    ranks = []
    for i, line in enumerate(cells[:first]):
        fits = not rows or len(line) in (width, filled)
        known = sum(bool(expected(cell)) for cell in line)
        if _are_names(line) and (fits or known > 1):
            ranks.append((fits, known, is_row(head[i]), i))
    return (max(ranks)[-1] + 1, cells[max(ranks)[-1]]) if ranks else (first, [""] * (width or 0))


def _cells(line: str) -> list[str]:
    line = line.rstrip(" \n")
    separator = max(" ,;\t|", key=lambda s: 0.5 if s == " " else line.count(s))
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _are_names(cells: list[str]) -> bool:
    """Tell "z 1 2", which numbers its bins, from a remark such as "z_min = 0" or a rule."""
    numbers = [cell for cell in cells if cell.replace(".", "").isdecimal()]
    counted = any(numbers == [str(start + i) for i in range(len(numbers))] for start in (0, 1))
    return (
        counted
        and numbers != ["0"]
        and "=" not in cells
        and any(c.isalpha() for c in "".join(cells))
    )


def read_fields(path: Path) -> list[tuple[int, list[str]]]:
    """Return the number and fields of each line that is neither empty nor a comment."""
    lines = []
    for number, line in enumerate(lines_of(path), 1):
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
