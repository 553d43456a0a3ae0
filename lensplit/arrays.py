"""Array types. In a shape, a leading ``...`` is nothing for one point, and n_point for a batch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type Scalar = Any  # a float, or an array of shape (n_point,) in a batch


def column(x: Scalar) -> Any:
    """Let a scalar of each point broadcast along the last axis of that point's arrays."""
    return x[..., None] if isinstance(x, np.ndarray) else x


def plane(x: Scalar) -> Any:
    """Let it broadcast along the last two."""
    return x[..., None, None] if isinstance(x, np.ndarray) else x
