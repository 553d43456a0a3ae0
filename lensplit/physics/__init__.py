"""Pure functions on arrays. Lengths are comoving Mpc and angles radians, unless named."""
