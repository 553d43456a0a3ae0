"""Comparing runs: Bayes factors, the evidence ratio for consistency, and posterior volumes."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from cobaya_tools.chains import Chain, Run
from lensplit.errors import InputError

# Jeffreys (1961): the least |log10| of the odds for each word.
_JEFFREYS = ((2.0, "decisive"), (1.5, "very strong"), (1.0, "strong"), (0.5, "substantial"))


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


def _odds(above: list[Run], below: list[Run]) -> dict[str, Any]:
    evidences = np.array([read_evidence(run) for run in above + below])
    signs = np.repeat([1, -1], [len(above), len(below)]) / math.log(10)
    sampled, _, constant = (signs @ evidences).tolist()
    return {
        "log10": sampled + constant,
        "error": float(np.linalg.norm(signs * evidences[:, 1])),
        "log10_unnormalised": sampled,
        "verdict": jeffreys(sampled + constant),
    }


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
