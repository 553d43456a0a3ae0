"""One way in for every data file: recognise its format, read it, check it, sort it."""

import warnings
from pathlib import Path

import h5py
import numpy as np
from astropy.io import fits

from lensplit.errors import InputError
from lensplit.formats.reading import reading
from lensplit.formats.rows import DENSITY_SPLIT, STATISTICS, Row
from lensplit.formats.sacc_file import read_sacc
from lensplit.formats.twopoint_file import is_twopoint, read_twopoint
from lensplit.formats.vector import DataVector, Nz


def read_vector(path: Path | str) -> DataVector:
    """Read a SACC, twopoint FITS or CosmoMC ``.dataset`` file, with rows in the standard order."""
    path = Path(path)
    with reading(path, "a SACC, twopoint FITS or .dataset file"):
        vector = _read(path)
    if not vector.rows:
        raise InputError(f"{path} holds none of the statistics {', '.join(STATISTICS)}.")
    for row in vector.rows:
        _check_row(row, vector)
    for role, distributions in (("lens", vector.lenses), ("source", vector.sources)):
        for number, distribution in enumerate(distributions, 1):
            check_nz(distribution, f"{path}: the n(z) of {role} bin {number}")
    return vector.in_standard_order()


def _read(path: Path) -> DataVector:
    if path.suffix.lower() == ".dataset":
        from lensplit.formats.cosmomc_file import read_dataset

        return read_dataset(path)
    if not h5py.is_hdf5(path):
        with warnings.catch_warnings():
            # astropy only warns of a file that ends early, and reads what there is.
            warnings.filterwarnings("error", "File may have been truncated|Error validating header")
            with fits.open(path, lazy_load_hdus=False) as hdus:
                if is_twopoint(hdus):
                    return read_twopoint(hdus, path)
    return read_sacc(path)


def _check_row(row: Row, vector: DataVector) -> None:
    available = {"lens": len(vector.lenses), "src": len(vector.sources), "cmbkappa": 1}
    for role, number in row.tracers:
        if not 1 <= number <= available[role]:
            raise InputError(
                f"{vector.origin}: {row} needs {role} bin {number}, but the file has n(z) for "
                f"{available[role]}; add the missing tracer."
            )
    if row.statistic in DENSITY_SPLIT and row.quantile < 1:
        raise InputError(f"{vector.origin}: {row} has no `quantile` tag; number them from 1.")
    if row.statistic == "split_counts":
        return
    inside = 0 <= row.theta_min < row.theta_max and row.theta_min <= row.theta <= row.theta_max
    if not (0 < row.theta < 180 * 60 and (inside or row.theta_min == row.theta_max == 0)):
        raise InputError(
            f"{vector.origin}: {row} has theta = {row.theta:g} and the edges {row.theta_min:g}, "
            f"{row.theta_max:g}; give a positive angle in arcmin, between its edges if it has any."
        )


def check_nz(distribution: Nz, label: str) -> None:
    """Refuse a table that is not a redshift distribution; ``label`` starts the message."""
    z, nz = distribution
    if len(z) < 2 or not np.all(np.diff(z) > 0):
        raise InputError(f"{label} needs two or more redshifts, in increasing order.")
    if not np.all(np.isfinite(nz)):
        raise InputError(f"{label} is not finite at z = {z[~np.isfinite(nz)][0]:g}; repair it.")
    if nz[z > 0].sum() <= 0:
        raise InputError(f"{label} has no galaxies at z > 0; fill it, or remove the bin.")
