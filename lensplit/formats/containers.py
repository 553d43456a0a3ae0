"""Opening FITS files, and telling from its content which format a file is in."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import h5py
from astropy.io import fits

type Format = Literal["dataset", "sacc", "twopoint", "map", "fits", "hdf5", "parquet", "other"]


@contextmanager
def open_fits(path: Path) -> Iterator[fits.HDUList]:
    """Open a FITS file. astropy only warns of one that ends early, and reads what there is."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "File may have been truncated|Error validating header")
        hdus = fits.open(path, lazy_load_hdus=False, decompress_in_memory=True)
    with hdus:
        yield hdus


def format_of(path: Path) -> Format:
    """Return the format; "fits" and "hdf5" hold none of the others, and "other" may be text."""
    name = path.name.lower()
    if name.endswith(".dataset"):
        return "dataset"
    if name.endswith(".hdf5.gz"):  # only sacc writes these
        return "sacc"
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            return "sacc" if "sacc_hdf5_version" in file or "tracer" in file else "hdf5"
    with path.open("rb") as file:
        start = file.read(6)
    if start != b"SIMPLE" and not name.endswith((".fits", ".fit", ".fts", ".gz")):
        return "parquet" if start.startswith(b"PAR1") else "other"
    with open_fits(path) as hdus:
        for hdu in hdus:
            if hdu.header.get("2PTDATA"):
                return "twopoint"
            if "SACCTYPE" in hdu.header:
                return "sacc"
            if hdu.header.get("PIXTYPE") in ("HEALPIX", "HEALSPARSE"):
                return "map"
    return "fits"
