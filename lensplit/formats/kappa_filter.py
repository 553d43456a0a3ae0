"""The filter of a CMB lensing map, as a configuration describes it."""

import numpy as np
from pydantic import Field

from lensplit.errors import InputError
from lensplit.formats.configuration import Options
from lensplit.formats.vector import KappaFilter

MAX_MULTIPOLE = 100_000


class BeamFilter(Options):
    """A Gaussian beam within a range of multipoles (DES & SPT 2019, below Eq. 6)."""

    fwhm_arcmin: float = Field(ge=0)
    ell_min: int = Field(ge=0)
    ell_max: int = Field(ge=1, le=MAX_MULTIPOLE)

    def tabulate(self) -> KappaFilter:
        """Return F(l) at every multipole of the range."""
        if self.ell_min >= self.ell_max:
            raise InputError(f"The CMB filter ({self}) passes nothing; put ell_min below ell_max.")
        ell = np.arange(float(self.ell_min), self.ell_max + 1)
        sigma2 = np.radians(self.fwhm_arcmin / 60) ** 2 / (8 * np.log(2))
        return KappaFilter(ell, np.exp(-ell * (ell + 1) * sigma2 / 2))
