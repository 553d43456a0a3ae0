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


class Matrix:
    """A fixed matrix, kept in both precisions so that a product follows its other factor's."""

    def __init__(self, values: Array) -> None:
        self._copies = {
            np.dtype(kind): values.astype(kind, order="C") for kind in (float, np.float32)
        }

    def like(self, other: Array) -> Array:
        """Return the matrix in the precision of ``other``."""
        return self._copies[other.dtype]

    def after(self, a: Array) -> Array:
        """Return ``a @`` its first rows as one product; NumPy would make one for each point."""
        product = a.reshape(-1, a.shape[-1]) @ self._copies[a.dtype][: a.shape[-1]]
        return product.reshape(*a.shape[:-1], product.shape[-1])


def everywhere(condition: Scalar) -> bool:
    """Tell whether it holds at every point. For one point, ``np.all`` would be slow."""
    return bool(condition.all() if isinstance(condition, np.ndarray) else condition)
