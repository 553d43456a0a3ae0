"""Goodness of fit, with the effective degrees of freedom of DES & SPT (2019), Appendix B."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from cobaya.model import Model
from tqdm import tqdm

from cobaya_tools import models
from cobaya_tools.best_fit import best_fit
from lensplit.arrays import Array
from lensplit.gaussian import p_value


def goodness_of_fit(
    model: Model, start: Mapping[str, float], scales: Mapping[str, float], fits: int, seed: int
) -> dict[str, Any]:
    """Fit the data, and then ``fits`` noisy simulations of that best fit in the same way.

    What a fit takes off the chi-squared of its noise is, on average, the effective number of
    parameters. That difference scatters far less than chi-squared itself.
    """
    ours = models.our_likelihoods(model)
    gaussians = [like.gaussian for like in ours]

    def fit(start: Mapping[str, float]) -> tuple[dict[str, float], list[Array], Array]:
        point = best_fit(model, start, scales)
        derived = model.logposterior(point, as_dict=True)["derived"]
        predictions = [like.predict(model.parameterization.input_params()) for like in ours]
        chi2 = [g.hartlap * g.chi2(p) for g, p in zip(gaussians, predictions, strict=True)]
        cosmology = {name: float(derived[name]) for name in ("sigma8", "S8") if name in derived}
        return point | cosmology, predictions, np.array(chi2)

    point, truths, observed = fit(start)
    noise = [np.linalg.cholesky(g.covariance / g.hartlap) for g in gaussians]
    rng, absorbed = np.random.default_rng(seed), []
    try:
        for _ in tqdm(range(fits), "simulated fits", disable=None):
            draws = [rng.standard_normal(len(truth)) for truth in truths]
            for like, truth, factor, draw in zip(ours, truths, noise, draws, strict=True):
                like.replace_values(truth + factor @ draw)
            absorbed.append([draw @ draw for draw in draws] - fit(point)[2])
    finally:
        for like in ours:
            like.replace_values(like.vector.values)
    rows = np.array([len(truth) for truth in truths])
    freedom = (rows - np.mean(absorbed, axis=0)).clip(0.01, rows)
    return {
        "chi2": float(observed.sum()),
        "rows": int(rows.sum()),
        "degrees_of_freedom": float(freedom.sum()),
        "error": float(np.sum(absorbed, axis=1).std(ddof=1) / fits**0.5),
        "p_value": p_value(observed.sum(), gaussians, freedom),
        "best_fit": point,
    }
