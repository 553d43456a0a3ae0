"""Array type aliases."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Hot paths mix single and double precision, so the alias leaves the width open.
Array = NDArray[Any]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
