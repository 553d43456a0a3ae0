"""The filter of a CMB lensing map, as a configuration describes it."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from lensplit.formats.configuration import Options, require
from lensplit.vector.data import MAX_MULTIPOLE, KappaFilter


class BeamFilter(Options):
    """A Gaussian beam within a range of multipoles (DES & SPT 2019, below Eq. 6)."""

    fwhm_arcmin: float = Field(ge=0)
    ell_min: int = Field(ge=0)
    ell_max: int = Field(ge=1, le=MAX_MULTIPOLE)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        require(self.ell_min < self.ell_max, "`ell_min` must be below `ell_max`")
        return self

    def tabulate(self) -> KappaFilter:
        """Return F(l) at every multipole of the range."""
        ell = np.arange(float(self.ell_min), self.ell_max + 1)
        sigma2 = np.radians(self.fwhm_arcmin / 60) ** 2 / (8 * np.log(2))
        return KappaFilter(ell, np.exp(-ell * (ell + 1) * sigma2 / 2))
