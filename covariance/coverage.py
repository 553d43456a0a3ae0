"""Whether the sources of a measured file fill the mask, as a covariance may assume."""

import numpy as np

from lensplit.errors import InputError
from lensplit.vector.data import DataVector

_LEAST = 0.9  # the errors are then off by 5%


def require_filled(vector: DataVector, remedy: str) -> None:
    """Refuse a file whose sources were found in only a part of its mask."""
    _require(vector, "source_coverage", "cover only {:.0%} of the mask", remedy)


def require_contained(vector: DataVector, remedy: str) -> None:
    """Refuse a file whose sources reach well beyond its mask."""
    _require(vector, "sources_in_mask", "have only {:.0%} of their area in the mask", remedy)


def _require(vector: DataVector, extra: str, finding: str, remedy: str) -> None:
    shares = np.ravel(vector.extras.get(extra, 1.0))
    if shares.min() < _LEAST:
        raise InputError(
            f"{vector.origin}: the sources of bin {shares.argmin() + 1} "
            f"{finding.format(shares.min())}, and this covariance takes both to have one "
            f"footprint; {remedy}."
        )
