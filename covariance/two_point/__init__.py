"""The analytic covariance of the six two-point functions."""
