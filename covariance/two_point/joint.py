"""Joins a published covariance of some rows to a model covariance of all of them."""

import numpy as np
from scipy.linalg import eigh

from lensplit.arrays import Array


def splice(model: Array, published: Array) -> Array:
    """Return ``model`` with ``published`` as its leading block, and cross terms to match.

    Pasting one block into another matrix can leave negative eigenvalues. Here, with A the model's
    leading block, T = (published A^-1)^(1/2) has T A T' = published, and the result is
    diag(T, 1) model diag(T, 1)'. That congruence is positive definite whenever both inputs are. It
    leaves the trailing block and the canonical correlations between the two as they were, and
    does not depend on the rows' units or order.
    """
    n = len(published)
    errors = np.sqrt(np.diag(published))[:, None]
    leading = model[:n, :n] / errors / errors.T
    ratios, modes = eigh(published / errors / errors.T, leading)
    cross = errors * (leading @ (modes * np.sqrt(ratios)) @ (modes.T @ (model[:n, n:] / errors)))
    return np.block([[published, cross], [cross.T, model[n:, n:]]])
