"""Array type aliases."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Hot paths mix single and double precision, so the alias leaves the width open.
type Array = NDArray[Any]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]
