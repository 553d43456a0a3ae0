"""The options of ``lensplit-measure``. The defaults are those of the two papers."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    Discriminator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Tag,
    model_validator,
)

from lensplit.arrays import Array
from lensplit.formats.configuration import BareFile, OneOrMore, Options, RelativePath, require
from lensplit.formats.kappa_filter import BeamFilter
from lensplit.formats.nz_file import NzFile
from lensplit.formats.rows import STATISTICS, TWO_POINT
from lensplit.formats.sky_map import Frame, Ordering


def _increasing(values: list[float]) -> list[float]:
    require(all(low < high for low, high in pairwise(values)), "write these in increasing order")
    return values


_NumberFirst = Field(union_mode="left_to_right")
Edges = Annotated[list[float], Field(min_length=2, max_length=101), AfterValidator(_increasing)]
Range = Annotated[Edges, Field(max_length=2)]
type Convention = Literal["treecorr", "healpix", "flip_e1", "flip_e2", "flip_both"]


class MapFile(Options):
    """A HEALPix or healsparse file. ``frame`` and ``ordering`` are for headers without them."""

    file: RelativePath
    column: str | None = None
    frame: Frame | None = None
    ordering: Ordering | None = None


Map = Annotated[MapFile, BareFile]


class MaskFile(MapFile):
    """The observed fraction of each pixel, and systematics weights that divide it."""

    weights: Map | None = None


class ApertureMask(MaskFile):
    """A mask, and the most of an aperture that it may hide."""

    max_masked_fraction: float = Field(0.2, ge=0, lt=1)


class Catalogue(Options):
    """Equatorial positions. ``select`` keeps rows where a column has a value, or is in a range."""

    file: RelativePath
    table: Annotated[int | str, _NumberFirst] | None = None
    ra: str = "ra"
    dec: str = "dec"
    position_unit: Literal["deg", "rad"] | None = None
    weight: str | None = None
    z: str | None = None
    select: dict[str, float | Range] = Field(default_factory=dict)


class NzColumn(Options):
    """A column of the catalogue, whose histogram is the n(z)."""

    column: str


def _nz_origin(given: Any) -> str:
    in_catalogue = isinstance(given, NzColumn) or (isinstance(given, dict) and "column" in given)
    return "column" if in_catalogue else "file"


Redshifts = Annotated[
    Annotated[NzFile, BareFile, Tag("file")] | Annotated[NzColumn, Tag("column")],
    Discriminator(_nz_origin),
]


class Galaxies(Catalogue):
    """A catalogue that makes one redshift bin, or one for each interval of ``z_edges``."""

    z_range: Range | None = None
    z_edges: Edges | None = None
    nz: Redshifts | None = None

    @property
    def edges(self) -> list[float] | None:
        """The limits of the redshift bins; each includes its lower one."""
        return self.z_edges or self.z_range

    @property
    def nz_column(self) -> str | None:
        """The column whose histogram is the n(z), if that is not read from a file."""
        return self.nz.column if isinstance(self.nz, NzColumn) else None

    @model_validator(mode="after")
    def _binning_is_possible(self) -> Self:
        require(not (self.z_range and self.z_edges), "give `z_range` or `z_edges`, not both")
        require(self.z or not self.edges, "name the redshift column `z` to bin by")
        return self


class Lenses(Galaxies):
    """Tracers. ``z_error`` is a column, or a number that multiplies 1 + z."""

    z_error: Annotated[float | str, _NumberFirst] = 0.017

    @model_validator(mode="after")
    def _has_redshifts(self) -> Self:
        require(self.z or self.nz, "name the redshift column `z`, or give `nz`")
        require(isinstance(self.z_error, str) or 0 <= self.z_error < 1, "`z_error` is from 0 to 1")
        return self


class LensesWithRandoms(Lenses):
    """Tracers, and optionally their random points."""

    randoms: Annotated[Catalogue, BareFile] | None = None


class Metacalibration(Options):
    """``sheared`` names each column's sheared versions, with {} for 1p, 1m, 2p and 2m."""

    method: Literal["metacalibration"]
    r11: str | None = None
    r22: str | None = None
    sheared: dict[str, Annotated[str, Field(pattern=r"\{\}")]] = Field(default_factory=dict)
    delta_gamma: PositiveFloat = 0.01
    selection_response: float | None = None


class Im3shape(Options):
    """The columns of multiplicative and additive bias."""

    method: Literal["im3shape"]
    m: str
    c1: str | None = None
    c2: str | None = None


class Sdss(Options):
    """Inverse-variance weights, and redshift bins merged with ``relative_weights``."""

    method: Literal["sdss"]
    relative_weights: list[PositiveFloat] | None = None
    shape_error: str | None = None
    intrinsic_dispersion: PositiveFloat = 0.32


class Shapes(Galaxies):
    """Sources. The sign convention has no default, since a wrong one erases the signal."""

    e1: str = "e1"
    e2: str = "e2"
    convention: Convention
    calibration: (
        Annotated[Metacalibration | Im3shape | Sdss, Field(discriminator="method")] | None
    ) = None
    subtract_mean: bool = False

    def sheared_name(self, column: str, step: str) -> str:
        """Return the name of a column after an artificial shear, if it has such a version."""
        sheared = getattr(self.calibration, "sheared", {}) if step else {}
        patterns = {name.casefold(): pattern for name, pattern in sheared.items()}
        return patterns.get(column.casefold(), column).replace("{}", step)

    @model_validator(mode="after")
    def _calibration_is_complete(self) -> Self:
        require(self.nz, "give `nz`: a text file of z and n(z), or {column: NAME}")
        if isinstance(method := self.calibration, Metacalibration):
            used = {
                n.casefold() for n in (self.e1, self.e2, self.z, self.weight, *self.select) if n
            }
            for name in method.sheared:
                require(name.casefold() in used, f"`sheared` names {name}, which nothing uses")
            require(
                (method.r11 and method.r22)
                or all(self.sheared_name(e, "1p") != e for e in (self.e1, self.e2)),
                "name `r11` and `r22`, or list both ellipticities under `sheared`",
            )
            cuts = [*self.select, *([self.z] if self.z and self.edges else [])]
            require(
                method.selection_response is not None
                or not cuts
                or any(self.sheared_name(name, "1p") != name for name in cuts),
                f"the cuts on {', '.join(cuts)} respond to shear: list their columns under "
                "`sheared`, or give `selection_response`",
            )
        if isinstance(method, Sdss):
            require(not (method.shape_error and self.weight), "give `weight` or `shape_error`")
            n_bins = len(self.edges) - 1 if self.edges else 1
            require(
                len(method.relative_weights or [1]) == n_bins,
                f"give {n_bins} `relative_weights`, one for each redshift bin",
            )
        return self


class Angles(Options):
    """Logarithmic angular bins."""

    min_arcmin: PositiveFloat = 2.5
    max_arcmin: float = Field(default=250, le=3600)
    n_bins: int = Field(default=20, ge=1, le=200)

    @property
    def edges(self) -> Array:
        """The edges [arcmin], shape (n_bins + 1,)."""
        return np.geomspace(self.min_arcmin, self.max_arcmin, self.n_bins + 1)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        require(self.min_arcmin < self.max_arcmin, "`min_arcmin` must be below `max_arcmin`")
        return self


class SplitAngles(Angles):
    """The bins of Gruen et al. (2018)."""

    min_arcmin: PositiveFloat = 5
    max_arcmin: float = Field(default=600, le=3600)
    n_bins: int = Field(default=24, ge=1, le=200)


class Measurement(Options):
    """What both measurements take."""

    output: RelativePath
    sources: Annotated[list[Shapes], OneOrMore] = Field(default_factory=list)
    systematics: dict[str, Map] = Field(default_factory=dict)
    n_patches: int = Field(100, ge=2, le=2000)
    seed: NonNegativeInt = 0
    simulated: bool = False
    figures: bool = True


class DensitySplitSettings(Measurement):
    """The configuration of ``lensplit-measure density-split``."""

    tracers: Lenses
    mask: Annotated[ApertureMask, BareFile]
    aperture_arcmin: Annotated[
        list[Annotated[float, Field(ge=2, le=300)]], Field(min_length=1), OneOrMore
    ] = Field(default_factory=lambda: [20.0])
    n_quantiles: int = Field(5, ge=2, le=50)
    nside: int = Field(1024, ge=16, le=2048)
    angles: SplitAngles = SplitAngles()
    tolerance: NonNegativeFloat = 0.08

    @property
    def outputs(self) -> list[Path]:
        """The data file of each aperture."""
        if len(self.aperture_arcmin) == 1:
            return [self.output]
        stem = self.output.stem
        return [self.output.with_stem(f"{stem}_{a:g}arcmin") for a in self.aperture_arcmin]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require(self.nside.bit_count() == 1, "`nside` must be a power of two")
        require(len(set(self.outputs)) == len(self.outputs), "list each aperture once")
        require(len(self.tracers.edges or []) <= 2, "tracers make one bin: give `z_range`")
        require(
            not self.tracers.weight,
            "counts are whole numbers, so tracers take no `weight`; give the map of systematics "
            "weights as `mask.weights`",
        )
        return self


class Filter(BeamFilter):
    """F(l): a Gaussian beam within a range of multipoles, times an optional table of l and F.

    ``apply`` is true if the map is still to be filtered, and false if it already has been.
    """

    apply: bool
    fwhm_arcmin: NonNegativeFloat = 0
    ell_min: NonNegativeInt = 0
    ell_max: int = Field(ge=2, le=20_000)
    file: RelativePath | None = None


class Kappa(MapFile):
    """A map of CMB lensing convergence."""

    filter: Filter
    mask: Map | None = None


class Clusters(Catalogue):
    """Discs to leave out. ``radius_arcmin`` is a number or a column."""

    radius_arcmin: Annotated[float | str, _NumberFirst] = 5.0
    apply_to: Literal["kappa", "everything"] = "kappa"

    @model_validator(mode="after")
    def _has_a_size(self) -> Self:
        radius = self.radius_arcmin
        require(isinstance(radius, str) or radius > 0, "`radius_arcmin` must be positive")
        return self


class TwoPointSettings(Measurement):
    """The configuration of ``lensplit-measure two-point``."""

    lenses: Annotated[list[LensesWithRandoms], OneOrMore] = Field(default_factory=list)
    mask: Annotated[MaskFile, BareFile] | None = None
    kappa: Kappa | None = None
    clusters: Annotated[list[Annotated[Clusters, BareFile]], OneOrMore] = Field(
        default_factory=list
    )
    statistics: Annotated[list[str], OneOrMore] | None = None
    angles: Angles = Angles()
    randoms_per_lens: Annotated[PositiveInt, Field(le=1000)] = 20
    bin_slop: float = Field(0.1, ge=0, le=2)
    angle_slop: float = Field(0.1, ge=0, le=1)

    @property
    def possible(self) -> list[str]:
        """The statistics for which there are inputs."""
        given: dict[str, Any] = {"lens": self.lenses, "src": self.sources, "cmbkappa": self.kappa}
        return [name for name in TWO_POINT if all(given[role] for role in STATISTICS[name].roles)]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require(self.possible, "give `lenses` or `sources`")
        for name in self.statistics or ():
            require(name in self.possible, f"these inputs give {self.possible}, not {name}")
        for lenses in self.lenses:
            require(lenses.randoms or self.mask, "give a `mask`, or `randoms` for all lenses")
            require(
                not (self.mask and self.mask.weights and (lenses.weight or lenses.randoms)),
                "`mask.weights` shapes the randoms that are drawn from the mask; it cannot be "
                "combined with a lens `weight` or `randoms`",
            )
        require(
            self.kappa or all(c.apply_to == "everything" for c in self.clusters),
            "clusters are cut from the kappa map; give one, or set `apply_to: everything`",
        )
        return self
