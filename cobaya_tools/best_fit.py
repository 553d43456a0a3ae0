"""The peak of a posterior, by least squares."""

from collections.abc import Mapping

import numpy as np
from cobaya.model import Model
from scipy.optimize import least_squares

from cobaya_tools.models import our_likelihoods
from lensplit.arrays import Array
from lensplit.errors import InputError

_REJECTED = 1e3  # the residual of every row at a point that the model rejects
_STEP = 1e-2  # of a parameter's scale: small beside the curvature, large beside rounding


def best_fit(
    model: Model, start: Mapping[str, float], scales: Mapping[str, float]
) -> dict[str, float]:
    """Climb from ``start`` to the peak. ``scales`` holds each sampled parameter's rough error.

    Rows of our likelihoods and Gaussian priors enter as residuals, which makes it take a few dozen
    steps. Whatever else is in the posterior enters as one more residual.
    """
    names = list(model.prior.params)
    origin, scale = (np.array([values[name] for name in names]) for values in (start, scales))
    ours = our_likelihoods(model)
    normal = [i for i, pdf in enumerate(model.prior.pdf) if pdf.dist.name == "norm"]
    means, widths = np.reshape(
        [(model.prior.pdf[i].mean(), model.prior.pdf[i].std()) for i in normal], (-1, 2)
    ).T
    size = sum(len(like.vector.rows) for like in ours) + len(normal)

    def split(x: Array) -> tuple[Array, float]:
        """Return the residuals, and the part of -2 ln(posterior) that they leave out."""
        point = origin + scale * x
        logpost = model.logposterior(point).logpost
        if not np.isfinite(logpost):
            return np.full(size, _REJECTED), np.nan
        inputs = model.parameterization.input_params()
        rows = [
            like.gaussian.whiten(like.gaussian.values - like.predict(inputs))
            * like.chi2_factor**0.5
            for like in ours
        ]
        residuals = np.concatenate([*rows, (point[normal] - means) / widths])
        return residuals, -2 * logpost - residuals @ residuals

    if np.isnan(rest_at_start := split(0 * origin)[1]):
        raise InputError("The model rejects the point that the fit starts from.")

    def residuals(x: Array) -> Array:
        rows, rest = split(x)
        return np.append(rows, np.sqrt(np.fmax(rest - rest_at_start + 100, 0)))

    low, high = (model.prior.bounds().T - origin) / scale

    def jacobian(x: Array) -> Array:
        here, steps = residuals(x), np.where(x + _STEP < high, _STEP, -_STEP)
        return np.transpose([residuals(x + step) - here for step in np.diag(steps)]) / steps

    fit = least_squares(residuals, 0 * origin, jacobian, (low, high), ftol=1e-6, max_nfev=60)
    return dict(zip(names, (origin + scale * fit.x).tolist(), strict=True))
