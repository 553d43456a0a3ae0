"""The evidence of a run, under priors that are normalised."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml
from cobaya.parameterization import Parameterization
from cobaya.prior import Prior

from cobaya_tools import models
from cobaya_tools.chains import Run
from lensplit.errors import InputError

_BATCH, _MOST_DRAWS = 2000, 200_000
_WANTED_ERROR, _LARGEST_ERROR = 0.01, 0.1  # of the logarithm of a prior's integral


class Evidence(NamedTuple):
    """ln Z of a run, with the constant of the Gaussian likelihood that sampling leaves out."""

    log_z: float
    error: float
    log_normalisation: float


def read_evidence(run: Run) -> Evidence:
    """Read the result of a nested sampler, and divide it by the integral of any external prior."""
    path = Path(f"{run.root}.logZ")
    if not path.is_file():
        raise InputError(
            f"There is no {path}; finish a run with `lensplit fit`, or the sampler Nautilus."
        )
    stored = yaml.safe_load(path.read_text(encoding="utf-8"))
    if not isinstance(stored, dict) or not {"logZ", "logZstd"} <= stored.keys():
        raise InputError(f"{path} needs the entries logZ and logZstd; run the sampler again.")
    ln_integral, error = external_prior_integral(run) or (0, 0)
    return Evidence(
        float(stored["logZ"]) - ln_integral,
        math.hypot(float(stored["logZstd"]), error),
        float(stored.get("log_normalisation", 0)),
    )


def external_prior_integral(run: Run) -> tuple[float, float] | None:
    """Return ln of the external priors' mean over the other priors, and its error.

    A cut that keeps most of the prior, such as ``emulated_only``, counts as no prior.
    """
    if not (external := run.info.get("prior")):
        return None
    remedy = "give it a `dist` in `params`, or narrow the other priors of its parameters"
    if not all(isinstance(text, str) for text in external.values()):
        raise InputError(f"{run.root} stores no text of the prior {list(external)}; write it so.")
    rng, logs = np.random.default_rng(0), np.empty(0)
    with models.cobaya_errors():
        parameters = Parameterization(run.info["params"], ignore_unused_sampled=True)
        prior = Prior(parameters, external)
        while len(logs) < _MOST_DRAWS:
            points = prior.sample(max(_BATCH, len(logs)), ignore_external=True, random_state=rng)
            more = [sum(prior.logps_external(parameters.to_input(point))) for point in points]
            logs = np.append(logs, more)
            weights = np.exp(logs - np.nan_to_num(logs.max()))
            error = weights.std() / max(weights.mean(), 1e-300) / len(logs) ** 0.5
            if weights.mean() > 0 and error < _WANTED_ERROR:
                break
    if not weights.any() or error > _LARGEST_ERROR:
        raise InputError(
            f"The prior {list(external)} of {run.root} is too narrow to normalise; {remedy}."
        )
    if np.isin(logs, [0, -np.inf]).all() and weights.mean() > 0.9:
        return None
    return float(logs.max() + math.log(weights.mean())), float(error)
