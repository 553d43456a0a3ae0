"""Covariances of both data vectors, and the ``lensplit-covariance`` command."""
