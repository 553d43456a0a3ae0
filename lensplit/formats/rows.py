"""What a row of a data vector is: its statistic, its label and its place in the order."""

import re
from functools import cache
from typing import Literal, NamedTuple

type Role = Literal["lens", "src", "cmbkappa"]
# Patterns in the names that other pipelines give to the tracers of each role.
_NAME_HINTS: dict[Role, str] = {
    "lens": "lens(?!ing|ed|fit)",
    "src": "src|source|shear",
    "cmbkappa": "cmb|kappa",
}
ROLES = tuple(_NAME_HINTS)


def hinted_role(name: str) -> Role | None:
    """Return the role that a name suggests, if it suggests just one."""
    roles = [role for role in ROLES if re.search(_NAME_HINTS[role], name, re.IGNORECASE)]
    return roles[0] if len(roles) == 1 else None


class Statistic(NamedTuple):
    """The SACC data type of a statistic, and the roles of its tracers."""

    sacc_type: str
    roles: tuple[Role, ...]
    reversed_in_sacc: bool = False

    @property
    def sacc_roles(self) -> tuple[Role, ...]:
        """The roles in the order in which the data type names them, as SACC stores its tracers."""
        return self.roles[::-1] if self.reversed_in_sacc else self.roles


# The keys are the names that users write. Rows are sorted in this order.
STATISTICS = {
    "xip": Statistic("galaxy_shear_xi_plus", ("src", "src")),
    "xim": Statistic("galaxy_shear_xi_minus", ("src", "src")),
    "gammat": Statistic("galaxy_shearDensity_xi_t", ("lens", "src"), reversed_in_sacc=True),
    "wtheta": Statistic("galaxy_density_xi", ("lens", "lens")),
    "galaxy_cmbkappa": Statistic(
        "cmbGalaxy_convergenceDensity_xi", ("lens", "cmbkappa"), reversed_in_sacc=True
    ),
    "shear_cmbkappa": Statistic(
        "cmbGalaxy_convergenceShear_xi_t", ("src", "cmbkappa"), reversed_in_sacc=True
    ),
    "split_shear": Statistic("galaxy_densitySplit_xi_t", ("lens", "src")),
    "split_counts": Statistic("galaxy_densitySplit_counts", ("lens",)),
}
DENSITY_SPLIT = ("split_shear", "split_counts")
TWO_POINT = tuple(name for name in STATISTICS if name not in DENSITY_SPLIT)
_RANK = {name: rank for rank, name in enumerate(STATISTICS)}


class Row(NamedTuple):
    """The label of one entry. Bins and quantiles count from 1, and angles are in arcmin.

    ``bins`` has one number for each role of the statistic; the CMB map is bin 1. A field that
    does not apply is 0, as are both edges of a point value.
    """

    statistic: str
    bins: tuple[int, ...]
    theta: float = 0.0
    theta_min: float = 0.0
    theta_max: float = 0.0
    quantile: int = 0

    @property
    def tracers(self) -> tuple[tuple[Role, int], ...]:
        """The role and bin of each tracer."""
        return tuple(zip(STATISTICS[self.statistic].roles, self.bins, strict=True))

    @property
    def sort_key(self) -> tuple[int, tuple[int, ...], int, float]:
        """Statistic, then bins, then quantile, then angle."""
        return _RANK[self.statistic], self.bins, self.quantile, self.theta

    @property
    def ordered(self) -> Row:
        """The same row, with the lower bin first where their order makes no difference."""
        bins = ordered_bins(self.statistic, self.bins)
        return self if bins == self.bins else self._replace(bins=bins)

    def __str__(self) -> str:
        quantile = f" quantile {self.quantile}" if self.quantile else ""
        angle = f" at {self.theta:.4g}'" if self.theta else ""
        return f"{self.statistic} {','.join(map(str, self.bins))}{quantile}{angle}"


@cache
def ordered_bins(statistic: str, bins: tuple[int, ...]) -> tuple[int, ...]:
    """Put the lower bin first where the order of the two makes no difference."""
    return tuple(sorted(bins)) if len(set(STATISTICS[statistic].roles)) == 1 else bins
