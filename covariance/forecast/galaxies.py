"""The redshift bins of an imagined survey."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.stats import norm

from covariance.two_point.layout import MAX_FIELDS
from lensplit import surveys
from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.formats.configuration import BareFile, OneOrMore, Options, require
from lensplit.formats.nz_file import NzFile, read_nz
from lensplit.vector.data import Nz
from lensplit.vector.rows import Role

_STEP = 0.0025  # in redshift; half of the narrowest width allowed
_SHAPES = ("nz", "smail", "gaussian", "lognormal")
Width = Annotated[float, Field(ge=2 * _STEP, le=1)]
Moments = Annotated[
    list[tuple[Annotated[float, Field(ge=0.01, le=5)], Width]],
    Field(min_length=1, max_length=MAX_FIELDS),
]


def _grid(z_max: float) -> Array:
    return np.arange(_STEP / 2, z_max, _STEP)


class Smail(Options):
    """n(z) = z^beta exp(-(z/z0)^alpha), cut in a photo-z of Gaussian scatter sigma_z (1 + z).

    The bins have the photo-z ``edges``, or are ``n_bins`` with equal numbers of galaxies.
    """

    z0: float = Field(ge=0.01, le=5)
    alpha: float = Field(ge=0.1, le=10)
    beta: float = Field(ge=0, le=10)
    z_max: float = Field(ge=0.1, le=10)
    sigma_z: Width
    edges: Annotated[list[float], Field(min_length=2, max_length=MAX_FIELDS + 1)] | None = None
    n_bins: int | None = Field(default=None, ge=1, le=MAX_FIELDS)

    @model_validator(mode="after")
    def _binned(self) -> Self:
        require(bool(self.edges) != bool(self.n_bins), "give one of `edges` and `n_bins`")
        if edges := self.edges:
            require(
                np.all(np.diff(edges) > 0) and edges[0] >= 0 and edges[-1] <= self.z_max,
                f"`edges` is {edges}; give rising redshifts from 0 to `z_max`, {self.z_max:g}",
            )
        return self

    def bins(self) -> list[Nz]:
        """Return the share of all the galaxies that each bin has at each redshift."""
        z = _grid(self.z_max)
        shares = z**self.beta * np.exp(-((z / self.z0) ** self.alpha))
        shares /= shares.sum()

        def below(photo_z: Array) -> Array:
            return shares * norm.cdf(photo_z[:, None], z, self.sigma_z * (1 + z))

        edges = np.array(self.edges)
        if self.n_bins:
            nodes = z[::4]
            inner = np.interp(np.arange(1, self.n_bins) / self.n_bins, below(nodes).sum(1), nodes)
            edges = np.array([-np.inf, *inner, np.inf])
        table = np.diff(below(edges), axis=0)
        if (least := table.sum(axis=1).min()) < 1e-6:
            raise InputError(
                f"`smail` leaves {least:.1g} of its galaxies in bin {table.sum(1).argmin() + 1}; "
                "check `z0`, `alpha` and `edges`."
            )
        return [Nz(z, row) for row in table]


class ImaginedGalaxies(Options):
    """Bins from a file ``nz``, from ``smail``, or from the mean and width of each."""

    nz: Annotated[NzFile, BareFile] | None = None
    smail: Smail | None = None
    gaussian: Moments | None = None
    lognormal: Moments | None = None
    density_arcmin2: Annotated[list[surveys.Density], OneOrMore] | None = None
    total_density_arcmin2: surveys.Density | None = None

    @model_validator(mode="after")
    def _described_once(self) -> Self:
        given = [name for name in _SHAPES if getattr(self, name)]
        require(len(given) == 1, f"give one of {', '.join(_SHAPES)} (found {given})")
        total = self.total_density_arcmin2
        require(
            bool(self.density_arcmin2) != bool(total) and (self.smail or not total),
            "give `density_arcmin2` for each bin, or else `total_density_arcmin2` with `smail`",
        )
        return self

    def bins(self, role: Role) -> tuple[list[Nz], list[float]]:
        """Return each bin's n(z), and its galaxies per square arcminute."""
        if self.nz:
            tables = read_nz(self.nz, role, {len(self.density_arcmin2 or ())})
        elif self.smail:
            tables = self.smail.bins()
        elif self.gaussian:
            z = _grid(max(mean + 6 * width for mean, width in self.gaussian))
            tables = [Nz(z, norm.pdf(z, *moments)) for moments in self.gaussian]
        else:
            z = _grid(max(mean + 10 * width for mean, width in self.lognormal or ()))
            tables = [surveys.sources(*moments, z) for moments in self.lognormal or ()]
        if total := self.total_density_arcmin2:
            return tables, [total * float(table.nz.sum()) for table in tables]
        if len(densities := self.density_arcmin2 or []) != len(tables):
            raise InputError(
                f"`{'lenses' if role == 'lens' else 'sources'}` has {len(tables)} bins, and its "
                f"`density_arcmin2` has {len(densities)} values; give one for each bin."
            )
        return tables, densities


class ImaginedSources(ImaginedGalaxies):
    """``sigma_e`` is the shape noise of one component: a number, or one for each bin."""

    sigma_e: Annotated[list[Annotated[float, Field(gt=0, le=2)]], OneOrMore]
