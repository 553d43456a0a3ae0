"""Named columns of FITS, HDF5, Parquet and text catalogues, a chunk of rows at a time."""

import csv
import itertools
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import astropy.table
import h5py
import numpy as np
from astropy.io import fits

from lensplit.arrays import Array, Mask
from lensplit.errors import InputError
from lensplit.formats.atomic import atomic_path
from lensplit.formats.containers import format_of, open_fits
from lensplit.formats.reading import ends_in_line_break, reading

MAX_ROWS = 2_000_000_000
CHUNK_ROWS = 1_000_000
_TYPED_BYTES = 1_000_000  # a larger file comes from a program, which ends its last line
_HEADER_LINES = 1000  # how far down a text file its column names may stand
_PARQUET = (".parquet", ".parq", ".pq")

type Chunk = dict[str, Array]
type Table = str | int | None


def match_column(wanted: str, present: Sequence[str], path: Path) -> str:
    """Return the column called ``wanted`` in any letter case; in HDF5 the group is optional."""
    if list(present).count(wanted) == 1:
        return wanted
    folded = wanted.casefold().lstrip("/")
    matches = [name for name in present if name.casefold() == folded] or [
        name for name in present if name.casefold().endswith("/" + folded)
    ]
    if len(matches) > 1:
        raise InputError(f"{path}: {wanted!r} could be any of {matches}; name one exactly.")
    if not matches:
        raise InputError(f"{path} has no column {wanted!r}. It has: {', '.join(present)}.")
    return matches[0]


def read_chunks(path: Path, columns: Sequence[str], *, table: Table = None) -> Iterator[Chunk]:
    """Yield the columns as double-precision arrays, under the names that were asked for.

    The suffix gives the format. ``table`` is a FITS extension, or an HDF5 group or dataset. An
    entry that the file marks as missing becomes NaN.
    """
    suffix, columns = _suffix(path), list(dict.fromkeys(columns))
    if suffix in (".fits", ".fit", ".fts"):
        kind, chunks = "a FITS table", _fits_chunks(path, columns, table)
    elif suffix in (".h5", ".hdf5", ".hdf"):
        kind, chunks = "an HDF5 catalogue", _hdf5_chunks(path, columns, table)
    elif table is not None:
        raise InputError(
            f"{path} holds one table, as only FITS and HDF5 have more; remove `table`."
        )
    elif suffix in _PARQUET:
        kind, chunks = "a Parquet catalogue", _parquet_chunks(path, columns)
    else:
        kind, chunks = "a UTF-8 text catalogue", _text_chunks(path, columns)
    with reading(path, kind):
        yield from chunks


def _numbers(column: Array, name: str, path: Path) -> Array:
    if column.ndim != 1 or column.dtype.kind not in "biuf":
        raise InputError(f"{path}: the column {name!r} must hold one number a row.")
    return np.array(column, dtype=float)


def _chunk(
    read: Callable[[str], Array], names: Mapping[str, str], present: Collection[str]
) -> Chunk:
    """Read the stored columns. astropy keeps the mask of NAME in the column NAME.mask."""
    chunk = {name: read(stored) for name, stored in names.items()}
    for name, stored in names.items():
        if f"{stored}.mask" in present:
            chunk[name] = np.where(read(f"{stored}.mask"), np.nan, chunk[name])
    return chunk


def fits_nulls(rows: fits.FITS_rec, name: str) -> Mask | bool:
    """Return which entries equal the column's TNULL, which is given before any scaling."""
    null = rows.columns[name].null
    if null is None:
        return False
    stored = rows.view(np.ndarray)[name]
    if stored.dtype.kind == "S":  # an ASCII table
        return np.strings.strip(stored) == str(null).strip().encode()
    # astropy gives that of an unsigned column after its offset.
    return (stored == null) | (rows[name].dtype.kind == "u" and rows[name] == null)


def list_tables(path: Path) -> list[tuple[str, int, list[str]]]:
    """Return the name, the number of rows and the columns of each table in a binary file."""
    if _suffix(path) in _PARQUET:
        from pyarrow.parquet import read_metadata

        metadata = read_metadata(path)
        return [("Parquet", metadata.num_rows, metadata.schema.names)]
    if format_of(path) == "hdf5":
        with h5py.File(path) as file:
            lengths = {name: len(column) for name, column in _hdf5_columns(file).items()}
        return [
            ("HDF5", size, [name for name in lengths if lengths[name] == size])
            for size in dict.fromkeys(lengths.values())
        ]
    with open_fits(path) as hdus:
        return [
            (f"FITS extension {n} {hdu.name}".strip(), hdu.header["NAXIS2"], hdu.columns.names)
            for n, hdu in enumerate(hdus)
            if "TFIELDS" in hdu.header
        ]


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _refuse_oversized(n_rows: int, path: Path) -> None:
    if n_rows > MAX_ROWS:
        raise InputError(f"{path} has {n_rows} rows, and the limit is {MAX_ROWS}; split it.")


def _fits_chunks(path: Path, columns: list[str], table: Table) -> Iterator[Chunk]:
    extension = 1 if table is None else table
    with open_fits(path) as hdus:
        n_rows, present = hdus[extension].header["NAXIS2"], hdus[extension].columns.names
    names = {name: match_column(name, present, path) for name in columns}
    _refuse_oversized(n_rows, path)
    step = max(n_rows, 1) if path.suffix.lower() == ".gz" else CHUNK_ROWS
    for start in range(0, n_rows, step):
        # Opening anew releases the pages of the last chunk.
        with fits.open(path) as hdus:
            rows = hdus[extension].data[start : start + step]
            yield _chunk(partial(_fits_column, rows, path), names, present)


def _fits_column(rows: fits.FITS_rec, path: Path, name: str) -> Array:
    values = _numbers(rows[name], name, path)
    values[fits_nulls(rows, name)] = np.nan
    return values


def hdf5_nodes(root: h5py.HLObject, above: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yield a node and all below it by their paths. Unlike h5py's ``visit``, it follows links."""
    yield "", root
    for name, node in root.items() if isinstance(root, h5py.Group) else ():
        if node is not None and node not in (root, *above):
            for rest, found in hdf5_nodes(node, (root, *above)):
                yield f"{name}/{rest}".rstrip("/"), found


def _hdf5_columns(root: h5py.HLObject) -> dict[str, Any]:
    """Return every dataset under a node, and every field of a compound one, by its path."""
    present = {}
    for name, node in hdf5_nodes(root):
        if isinstance(node, h5py.Dataset) and node.ndim:
            for field in node.dtype.names or [None]:
                key = f"{name}/{field}".lstrip("/") if field else name
                present[key] = node.fields(field) if field else node
    return present


def _hdf5_chunks(path: Path, columns: list[str], table: Table) -> Iterator[Chunk]:
    with h5py.File(path) as file:
        root = file[str(table or "/")]
        present = _hdf5_columns(root)
        for name in columns if isinstance(root, h5py.Group) else ():
            _refuse_broken_link(root, name, path)
        names = {name: match_column(name, list(present), path) for name in columns}
        lengths = {name: len(present[stored]) for name, stored in names.items()}
        n_rows = max(lengths.values())
        if min(lengths.values()) != n_rows:
            raise InputError(f"{path}: the columns differ in length, {lengths}; name one `table`.")
        _refuse_oversized(n_rows, path)

        def read(rows: slice, name: str) -> Array:
            # No rows show the shape and type, before a wide column takes any memory.
            _numbers(present[name][:0], name, path)
            return _numbers(present[name][rows], name, path)

        for start in range(0, n_rows, CHUNK_ROWS):
            yield _chunk(partial(read, slice(start, start + CHUNK_ROWS)), names, present)


def _refuse_broken_link(group: h5py.Group, name: str, path: Path) -> None:
    for part in name.strip("/").split("/")[:-1]:
        link = group.get(part, getlink=True)
        if not isinstance(group := group.get(part), h5py.Group):
            if group is None and isinstance(link, h5py.ExternalLink):
                raise InputError(
                    f"{path}: {name} is behind a link to {link.filename}, which cannot be opened; "
                    "put that file beside this one."
                )
            return


def _parquet_chunks(path: Path, columns: list[str]) -> Iterator[Chunk]:
    from pyarrow.parquet import ParquetFile

    def read(batch: Any, name: str) -> Array:
        column = batch[name].cast("int8") if batch[name].type == "bool" else batch[name]
        return _numbers(column.to_numpy(zero_copy_only=False), name, path)  # a null becomes NaN

    with ParquetFile(path) as file:
        present = file.schema_arrow.names
        names = {name: match_column(name, present, path) for name in columns}
        _refuse_oversized(file.metadata.num_rows, path)
        wanted = [stored for stored in present if stored.removesuffix(".mask") in names.values()]
        for batch in file.iter_batches(CHUNK_ROWS, columns=wanted):
            yield _chunk(partial(read, batch), names, present)


def _text_header(path: Path, columns: list[str]) -> tuple[int, str, list[str]]:
    """Return the number, separator and fields of the line that names the most wanted columns."""
    wanted = {name.casefold() for name in columns}
    candidates = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(itertools.islice(file, _HEADER_LINES), 1):
            if "\0" in line:
                raise InputError(
                    f"{path} is not UTF-8 text; save it as plain UTF-8, or give it the suffix "
                    ".fits, .hdf5 or .parquet if it is one of those."
                )
            content = line.lstrip("# ").rstrip("\r\n")
            separator = max(" ,;\t|", key=lambda s: 0.5 if s == " " else content.count(s))
            row = next(csv.reader([content], delimiter=separator, skipinitialspace=True), [])
            fields = [field.strip() for field in row if field or separator != " "]
            found = len(wanted & {field.casefold() for field in fields})
            # With no match at all, the first line outside the comments is the one to show.
            rank = (found, number if found else -number if content and line[0] != "#" else -np.inf)
            candidates.append((rank, number, separator, fields))
    if not candidates:
        raise InputError(f"{path} is empty; it needs a line of column names, then rows.")
    return max(candidates)[1:]


def _text_chunks(path: Path, columns: list[str]) -> Iterator[Chunk]:
    import pandas as pd

    skip, separator, fields = _text_header(path, columns)
    if path.stat().st_size > _TYPED_BYTES and not ends_in_line_break(path):
        raise InputError(
            f"{path} stops in the middle of a line, as a file that was cut short does; if it is "
            "complete, end it with a line break."
        )
    places = {name: fields.index(match_column(name, fields, path)) for name in columns}
    n_rows = 0
    with pd.read_csv(
        path,
        sep=r"\s+" if separator == " " else separator,
        skiprows=skip,
        # The spare column catches rows with more fields than names.
        names=range(len(fields) + 1),
        index_col=False,
        comment="#",
        skipinitialspace=True,
        encoding="utf-8-sig",
        encoding_errors="replace",
        chunksize=CHUNK_ROWS,
        low_memory=False,
    ) as reader:
        while True:
            with warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning):
                frame = next(reader, None)
            if frame is None:
                return
            frame = frame.dropna(how="all")
            if (extra := frame[len(fields)].first_valid_index()) is not None:
                raise InputError(
                    f"{path}, row {extra + 1} has more fields than the {len(fields)} names on "
                    f"line {skip}; name every column, and write numbers with a decimal point."
                )
            chunk = {}
            for name, place in places.items():
                numbers = pd.to_numeric(frame[place], errors="coerce")
                if len(bad := frame[place][numbers.isna() & frame[place].notna()]):
                    raise InputError(
                        f"{path}, row {bad.index[0] + 1}: {name} is {bad.iloc[0]!r}; write plain "
                        "numbers with a decimal point, and start comments with #."
                    )
                chunk[name] = numbers.to_numpy(dtype=float)
            _refuse_oversized(n_rows := n_rows + len(frame), path)
            yield chunk


def write_catalogue(
    columns: Mapping[str, Array], path: Path, *, simulated: bool, overwrite: bool = False
) -> None:
    """Write columns of equal length as a FITS table."""
    table = fits.BinTableHDU(astropy.table.Table(dict(columns), copy=False))
    table.header["SIMULATE"] = simulated
    with atomic_path(path, overwrite=overwrite) as scratch:
        table.writeto(scratch)
