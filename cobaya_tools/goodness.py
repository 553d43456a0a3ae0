"""Goodness of fit, with the degrees of freedom of DES & SPT (2019), Appendix B."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from cobaya.model import Model
from scipy import optimize, special, stats
from tqdm import tqdm

from cobaya_tools import models
from cobaya_tools.best_fit import best_fit
from lensplit.arrays import Array


def degrees_of_freedom(chi2: Array) -> tuple[float, float]:
    """Fit a chi-squared law to a sample by maximum likelihood; return its order and the error."""
    target = np.log(np.maximum(chi2, 1e-12) / 2).mean()
    half = optimize.brentq(lambda x: special.digamma(x) - target, 1e-6, 1e9)
    return 2 * half, float(2 / np.sqrt(len(chi2) * special.polygamma(1, half)))


def goodness_of_fit(
    model: Model, start: Mapping[str, float], scales: Mapping[str, float], fits: int, seed: int
) -> dict[str, Any]:
    """Fit the data, and then ``fits`` noisy simulations of that best fit in the same way."""
    ours = models.our_likelihoods(model)

    def fit(start: Mapping[str, float]) -> tuple[dict[str, float], list[Array], float]:
        point = best_fit(model, start, scales)
        model.logposterior(point)
        predictions = [like.predict(model.parameterization.input_params()) for like in ours]
        chi2 = sum(
            k.chi2_factor * k.gaussian.chi2(p) for k, p in zip(ours, predictions, strict=True)
        )
        return point, predictions, chi2

    point, truths, observed = fit(start)
    noise = [np.linalg.cholesky(like.gaussian.covariance / like.chi2_factor) for like in ours]
    rng, simulated = np.random.default_rng(seed), []
    try:
        for _ in tqdm(range(fits), "simulated fits", disable=None):
            for like, truth, factor in zip(ours, truths, noise, strict=True):
                like.replace_values(truth + factor @ rng.standard_normal(len(truth)))
            simulated.append(fit(point)[2])
    finally:
        for like in ours:
            like.replace_values(like.vector.values)
    order, error = degrees_of_freedom(np.array(simulated))
    return {
        "chi2": observed,
        "rows": sum(map(len, truths)),
        "degrees_of_freedom": order,
        "error": error,
        "p_value": float(stats.chi2.sf(observed, order)),
        "best_fit": point,
    }
