"""Units of angle, in radians."""

import math

ARCMIN = math.pi / (180 * 60)
