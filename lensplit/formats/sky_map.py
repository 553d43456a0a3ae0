"""Maps of part of the sky, from HEALPix and healsparse files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import h5py
import healpy as hp
import numpy as np
from astropy.io import fits
from astropy.table import Table

from lensplit.arrays import Array, Indices, Mask
from lensplit.errors import InputError
from lensplit.formats.atomic import atomic_path
from lensplit.formats.catalogue import fits_nulls, hdf5_nodes, match_column
from lensplit.formats.containers import open_fits
from lensplit.formats.reading import reading

MAX_PIXELS = 12 * 8192**2  # the whole sky at 0.43'
_SPARSE_PADDING = 4  # a healsparse file stores unseen pixels beside the seen ones
_CHUNK = 2**22
_INTEGERS = ("J", "K", "1J", "1K")  # FITS formats
_KIND = "a HEALPix or healsparse map"
_PIXEL_COLUMNS = ("PIXEL", "HPIX")

type Frame = Literal["equatorial", "galactic"]
type Ordering = Literal["ring", "nest"]
_FRAMES: dict[str, Frame] = {"C": "equatorial", "Q": "equatorial", "G": "galactic"}
_FRAMES |= dict.fromkeys(("CELESTIAL", "EQUATORIAL", "ICRS", "FK5"), "equatorial")
_FRAMES["GALACTIC"] = "galactic"


@dataclass(frozen=True, eq=False)
class SkyMap:
    """The values of some HEALPix pixels, given by increasing NEST index.

    A Galactic map is never resampled. Its methods take and return equatorial positions in
    degrees, and rotate those instead.
    """

    nside: int
    pixels: Indices
    values: Array
    frame: Frame = "equatorial"

    @classmethod
    def from_ring(cls, values: Array, frame: Frame = "equatorial") -> Self:
        """Wrap a full-sky array in RING order, leaving out UNSEEN and NaN."""
        nested = hp.reorder(values, r2n=True)
        pixels = np.flatnonzero(_seen(nested))
        return cls(hp.npix2nside(len(values)), pixels, nested[pixels], frame)

    @property
    def pixel_area_deg2(self) -> float:
        """The area of one pixel."""
        return hp.nside2pixarea(self.nside, degrees=True)

    def select(self, keep: Mask | Indices | slice) -> Self:
        """Return the map with only the chosen pixels."""
        return replace(self, pixels=self.pixels[keep], values=self.values[keep])

    def at_nside(self, nside: int) -> Self:
        """Return the map with split or averaged pixels; a missing pixel counts as zero."""
        if nside == self.nside:
            return self
        if nside > self.nside:
            ratio = (nside // self.nside) ** 2
            _refuse_oversized(len(self.pixels) * ratio, f"A map refined to nside {nside}")
            pixels = (self.pixels[:, None] * ratio + np.arange(ratio)).ravel()
            return replace(self, nside=nside, pixels=pixels, values=self.values.repeat(ratio))
        ratio = (self.nside // nside) ** 2
        parents = self.pixels // ratio
        starts = np.flatnonzero(np.diff(parents, prepend=-1))
        means = np.add.reduceat(self.values, starts, dtype=float) / ratio
        return replace(self, nside=nside, pixels=parents[starts], values=means)

    def to_own_frame(self, ra: Array, dec: Array) -> tuple[Array, Array]:
        """Return the longitude and latitude of equatorial positions in the frame of the map."""
        return (ra, dec) if self.frame == "equatorial" else _rotate(ra, dec, "CG")

    def to_equatorial(self, lon: Array, lat: Array) -> tuple[Array, Array]:
        """Return the RA and declination of positions in the frame of the map."""
        return (lon, lat) if self.frame == "equatorial" else _rotate(lon, lat, "GC")

    def centres(self) -> tuple[Array, Array]:
        """Return the RA and declination of each pixel."""
        return self.to_equatorial(*hp.pix2ang(self.nside, self.pixels, nest=True, lonlat=True))

    def values_at(self, ra: Array, dec: Array, *, missing: float = np.nan) -> Array:
        """Return the value of the pixel that holds each position."""
        wanted = hp.ang2pix(self.nside, *self.to_own_frame(ra, dec), nest=True, lonlat=True)
        index = np.minimum(np.searchsorted(self.pixels, wanted), len(self.pixels) - 1)
        return np.where(self.pixels[index] == wanted, self.values[index], missing)

    def covers(self, ra: Array, dec: Array) -> Mask:
        """Return which positions are in a pixel with a positive value."""
        return self.values_at(ra, dec, missing=0) > 0


def _rotate(lon: Array, lat: Array, frames: str) -> tuple[Array, Array]:
    x, y, z = hp.Rotator(coord=list(frames)).mat @ hp.ang2vec(lon, lat, lonlat=True).T
    return np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))


def _seen(values: Array) -> Mask:
    # UNSEEN is -1.6375e30, and rounds differently in single precision.
    return np.abs(values, dtype=float) < 1e29


def read_map(
    path: Path,
    *,
    column: str | None = None,
    table: str | None = None,
    frame: Frame | None = None,
    ordering: Ordering | None = None,
    nside: int | None = None,
    drop_zeros: bool = False,
) -> SkyMap:
    """Read the pixels that have a value from a HEALPix (full or partial) or healsparse file.

    ``frame``, ``ordering`` and ``nside`` stand in for header cards that are absent. With no frame
    the map is labelled equatorial, which a caller must verify. ``table`` is a group of an HDF5
    file, and ``drop_zeros`` saves memory on masks.
    """
    with reading(path, _KIND):
        stated = describe_header(path)
        frame = _declared(path, "frame", stated.get("frame"), frame)
        if table and not h5py.is_hdf5(path):
            raise InputError(f"{path} holds one map, as only HDF5 has more; remove `table`.")
        if stated.get("ordering") == "healsparse":
            _declared(path, "ordering", "nest", ordering)
            found, pixels, values = _read_healsparse(path, column, table)
        else:
            named = str(stated.get("ordering", "")).strip().lower()[:4] or None
            order = _declared(path, "ordering", named, ordering)
            if order not in ("ring", "nest"):
                raise InputError(
                    f"{path} does not say whether its pixels are in RING or NEST order; "
                    "add `ordering: ring` or `ordering: nest` beside its `file`."
                )
            with open_fits(path) as hdus:
                found, pixels, values = _read_healpix(hdus[1], path, column, nside, drop_zeros)
            pixels = hp.ring2nest(found, pixels) if order == "ring" else pixels
    by_pixel = np.argsort(pixels, kind="stable")
    nside = _declared(path, "nside", found, nside)
    sky = SkyMap(nside, pixels[by_pixel], values[by_pixel], frame or "equatorial")
    sky = sky.select(_kept(sky.values, drop_zeros))
    if not len(sky.pixels):
        raise InputError(f"{path} has no usable pixel; check the file and its `column`.")
    if np.any(np.diff(sky.pixels) == 0):
        raise InputError(f"{path} lists a pixel more than once; keep one row for each.")
    return sky


def describe_header(path: Path) -> dict[str, str]:
    """Return whichever of its ordering, frame and columns a map's header states."""
    with reading(path, _KIND):
        if h5py.is_hdf5(path):
            return {"ordering": "healsparse"}
        try:
            header = fits.getheader(path, 1)
        except IndexError:
            raise InputError(
                f"{path} has no table of pixels; save it with healpy.write_map."
            ) from None
    sparse = header.get("PIXTYPE") == "HEALSPARSE"
    stated = {
        "ordering": "healsparse" if sparse else header.get("ORDERING"),
        "frame": _frame_of(header, path),
        "columns": ", ".join(header["TTYPE*"].values()),
    }
    return {key: value for key, value in stated.items() if value}


def value_columns(path: Path) -> list[str]:
    """Return the columns of a HEALPix file that might hold its map."""
    stated = describe_header(path)
    if stated.get("ordering") == "healsparse":  # its records name a primary field
        return []
    with reading(path, _KIND):
        header = fits.getheader(path, 1)
    names = list(header["TTYPE*"].values())
    return [name for name in names if name != _pixel_column(header, names)]


def _frame_of(header: fits.Header, path: Path) -> Frame | None:
    name = str(header.get("COORDSYS", "")).strip().upper()
    if name not in (*_FRAMES, "", "UNKNOWN"):
        raise InputError(
            f"{path} has COORDSYS = {name!r}; rotate it to equatorial or Galactic coordinates."
        )
    return _FRAMES.get(name)


def _declared(path: Path, option: str, in_header: Any, given: Any) -> Any:
    if in_header and given and in_header != given:
        raise InputError(
            f"The header of {path} says {in_header}, but its `{option}` is {given}; "
            "remove the option, or correct the header."
        )
    return in_header or given


def _kept(values: Array, drop_zeros: bool) -> Mask:
    return _seen(values) & (values != 0) if drop_zeros else _seen(values)


def _refuse_oversized(size: int, path: Path | str) -> None:
    if size > MAX_PIXELS:
        raise InputError(f"{path} has {size} pixels, and the limit is {MAX_PIXELS}; degrade it.")


def _pixel_column(header: fits.Header, names: list[str]) -> str | None:
    """Return the column of pixel numbers, unless the table lists the whole sky in order."""
    if named := [name for name in names if name.upper() in _PIXEL_COLUMNS]:
        return named[0]
    explicit = header.get("INDXSCHM") == "EXPLICIT" or header.get("OBJECT") == "PARTIAL"
    bare = len(names) > 1 and "INDXSCHM" not in header and header["TFORM1"].strip() in _INTEGERS
    return names[0] if explicit or bare else None


def _read_healpix(
    table: fits.BinTableHDU, path: Path, column: str | None, nside: int | None, drop_zeros: bool
) -> tuple[int, Indices, Array]:
    _refuse_oversized(n_rows := table.header["NAXIS2"], path)
    nside = table.header.get("NSIDE", nside)
    numbers = _pixel_column(table.header, table.columns.names)
    names = [name for name in table.columns.names if name != numbers]
    name = match_column(column, names, path) if column else names[0]
    per_row = table.data[:1][name].size
    _refuse_oversized(size := n_rows * per_row, path)
    if not numbers and hp.isnpixok(size):
        nside = hp.npix2nside(size)
    elif not (numbers and nside):
        raise InputError(
            f"{path} has {size} values, which are not a whole sky. If it is a table of pixel "
            "numbers and values, add `nside` beside its `file`, as in `nside: 4096`."
        )
    if not hp.isnsideok(nside, nest=True):
        raise InputError(f"{path} has nside {nside}; resample it to a power of two.")
    bad = float(table.header.get("BAD_DATA", np.nan))
    step = max(1, _CHUNK // max(per_row, 1))
    pixels, values = [np.empty(0, np.intp)], [np.empty(0, np.float32)]
    for start in range(0, n_rows, step):
        rows = table.data[start : start + step]
        chunk = rows[name].astype(np.result_type(rows[name].dtype, np.float32).newbyteorder("="))
        # The header's digits may be rounded otherwise than the pixels.
        chunk[fits_nulls(rows, name) | (abs(chunk - bad) <= 1e-6 * abs(bad))] = np.nan
        kept = np.flatnonzero(_kept(chunk.ravel(), drop_zeros))
        values.append(chunk.ravel()[kept])
        pixels.append(kept + start * per_row)
    index = np.concatenate(pixels)
    if numbers:
        index = table.data[numbers].ravel()[index].astype(np.intp)
        if np.any((index < 0) | (index >= 12 * nside**2)):
            raise InputError(f"{path} has pixel numbers beyond nside {nside}; correct `nside`.")
    return int(nside), index, np.concatenate(values)


def _healsparse_group(path: Path, table: str | None) -> str:
    """Return the group of an HDF5 file that holds the map, once its size is checked."""
    with h5py.File(path) as file:
        groups = [name for name, node in hdf5_nodes(file) if "nside_sparse" in node.attrs]
        if not groups:
            raise InputError(f"{path} holds no healsparse map; save one with `format='hdf5'`.")
        if len(groups) > 1 and not table:
            raise InputError(f"{path} holds the maps {groups}; name one as `table`.")
        group = match_column(table, groups, path) if table else groups[0]
        for _, node in hdf5_nodes(file[group]):
            _refuse_oversized(getattr(node, "size", 0) // _SPARSE_PADDING, path)
    return group


def _read_healsparse(
    path: Path, column: str | None, table: str | None
) -> tuple[int, Indices, Array]:
    from healsparse import HealSparseMap

    if h5py.is_hdf5(path):
        sparse = HealSparseMap.read(str(path), hdf5_group=_healsparse_group(path, table))
    else:
        for header in (fits.getheader(path, n) for n in (0, 1)):
            size = header.get("NAXIS2") or header.get("NAXIS1", 0)
            _refuse_oversized(size // _SPARSE_PADDING, path)
        sparse = HealSparseMap.read(str(path))
    _refuse_oversized(sparse.n_valid, path)
    if sparse.is_wide_mask_map:
        raise InputError(f"{path} is a map of flag bits; convert it to a covered fraction.")
    if column and not sparse.is_rec_array:
        raise InputError(f"{path} has one value in each pixel; remove `column`.")
    pixels = sparse.valid_pixels
    values = sparse.get_values_pix(pixels)
    if sparse.is_rec_array:
        values = values[match_column(column or sparse.primary, values.dtype.names, path)]
    return sparse.nside_sparse, pixels, values.astype(np.result_type(values.dtype, np.float32))


def write_map(sky: SkyMap, path: Path, *, simulated: bool, overwrite: bool = False) -> None:
    """Write a partial HEALPix map in NEST order."""
    table = fits.BinTableHDU(Table({"PIXEL": sky.pixels, "SIGNAL": sky.values}, copy=False))
    table.header.update(
        PIXTYPE="HEALPIX",
        ORDERING="NESTED",
        COORDSYS="G" if sky.frame == "galactic" else "C",
        NSIDE=sky.nside,
        INDXSCHM="EXPLICIT",
        OBJECT="PARTIAL",
        SIMULATE=simulated,
    )
    with atomic_path(path, overwrite=overwrite) as scratch:
        table.writeto(scratch)
