"""Comparing runs: Bayes factors, the evidence ratio for consistency, and posterior volumes."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from cobaya_tools.chains import Chain, Run
from cobaya_tools.forecast import Conditional, chi_squared
from lensplit.errors import InputError

# Jeffreys (1961): the least |log10| of the odds for each word.
_JEFFREYS = ((2.0, "decisive"), (1.5, "very strong"), (1.0, "strong"), (0.5, "substantial"))
_LEAST_EFFECTIVE_DRAWS = 50


class Evidence(NamedTuple):
    """ln Z of a run, with the constant of the Gaussian likelihood that sampling leaves out."""

    log_z: float
    error: float
    log_normalisation: float


def read_evidence(run: Run) -> Evidence:
    """Read the result of a nested sampler."""
    path = Path(f"{run.root}.logZ")
    if not path.is_file():
        raise InputError(
            f"There is no {path}; finish a run with the sampler cobaya_tools.Nautilus."
        )
    stored = yaml.safe_load(path.read_text(encoding="utf-8"))
    if not isinstance(stored, dict) or not {"logZ", "logZstd"} <= stored.keys():
        raise InputError(f"{path} needs the entries logZ and logZstd; run the sampler again.")
    return Evidence(
        *(float(stored.get(key, 0)) for key in ("logZ", "logZstd", "log_normalisation"))
    )


def jeffreys(log10_odds: float) -> str:
    """Put odds into words."""
    word = next((word for least, word in _JEFFREYS if abs(log10_odds) >= least), None)
    return f"{word} {'for' if log10_odds > 0 else 'against'}" if word else "inconclusive"


def _verdict(ln_odds: float, ln_normalisation: float, error: float) -> dict[str, Any]:
    log10 = float(ln_odds + ln_normalisation) / math.log(10)
    return {
        "log10": log10,
        "error": error / math.log(10),
        "log10_unnormalised": float(ln_odds) / math.log(10),
        "verdict": jeffreys(log10),
    }


def _odds(above: list[Run], below: list[Run]) -> dict[str, Any]:
    evidences = np.array([read_evidence(run) for run in above + below])
    ln_odds, _, constant = np.repeat([1, -1], [len(above), len(below)]) @ evidences
    return _verdict(ln_odds, constant, math.hypot(*evidences[:, 1]))


def bayes_factors(runs: list[Run]) -> list[dict[str, Any]]:
    """Return the odds of each run's model over the first's, for the same data."""
    rows = []
    for run in runs[1:]:
        if run.data_identity != runs[0].data_identity:
            raise InputError(
                f"{run.root} and {runs[0].root} differ in their data, cuts or blinding, so have no "
                "Bayes factor. To test two data sets for consistency, use --kind consistency."
            )
        odds = _odds([run], runs[:1])
        rows.append({"run": run.label, "bayes_factor": 10 ** min(odds["log10"], 300)} | odds)
    return rows


def evidence_ratio(joint: Run, parts: list[Run]) -> dict[str, Any]:
    """Return R, the odds that the parts share their parameters (DES & SPT 2019, Eq. 18)."""
    if len(parts) < 2:
        raise InputError("The evidence ratio needs the joint run, and then a run of each part.")
    return {"run": joint.label} | _odds([joint], parts)


def evidence_ratio_from_forecast(law: Conditional, rest: Run) -> dict[str, Any]:
    """Return R with no evidence but that of the second part, as P(D2|D1)/P(D2).

    P(D2|D1) is the mean of the conditional density over the posterior of the first part. That
    converges quickly if the second part is the weaker.
    """
    ln_density = -chi_squared(law.scatter, law.residuals - law.expected) / 2
    weights = np.exp(ln_density - ln_density.max())
    effective = weights.sum() ** 2 / (weights @ weights)
    if effective < _LEAST_EFFECTIVE_DRAWS:
        raise InputError(
            f"Only {effective:.0f} draws count, since {rest.root} moves the posterior too far; "
            "swap the two parts, raise --draws, or find all three evidences."
        )
    evidence = read_evidence(rest)
    ln_mean = ln_density.max() + math.log(weights.mean())
    constant = -np.log(math.sqrt(2 * math.pi) * np.diag(law.scatter)).sum()
    error = math.hypot(evidence.error, math.sqrt(1 / effective - 1 / len(weights)))
    return _verdict(ln_mean - evidence.log_z, constant - evidence.log_normalisation, error)


def volume_ratios(runs: list[Chain], names: list[str]) -> list[dict[str, Any]]:
    """Return each posterior's sqrt(det covariance) over the first's (section VI.3)."""

    def ln_volume(run: Chain) -> float:
        errors = np.sqrt(np.diag(covariance := run.samples.cov(names)))
        return (
            np.linalg.slogdet(covariance / np.outer(errors, errors))[1] / 2 + np.log(errors).sum()
        )

    return [
        {
            "run": run.label,
            "volume_ratio": math.exp(ln_volume(run) - ln_volume(runs[0])),
            "parameters": " ".join(names),
        }
        for run in runs[1:]
    ]
