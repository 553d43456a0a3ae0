"""The filter of a CMB lensing map, as a configuration describes it."""

from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from lensplit.errors import InputError
from lensplit.formats.vector import KappaFilter

MAX_MULTIPOLE = 100_000


class BeamFilter(BaseModel):
    """A Gaussian beam within a range of multipoles (DES & SPT 2019, below Eq. 6)."""

    model_config = ConfigDict(extra="forbid")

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


def parse_kappa_filter(options: Any) -> KappaFilter:
    """Tabulate the option ``kappa_filter``."""
    try:
        return BeamFilter.model_validate(options).tabulate()
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise InputError(
            f"`kappa_filter` is {options!r} ({faults}); write, for example, "
            "{fwhm_arcmin: 5.4, ell_min: 30, ell_max: 3000}."
        ) from None
