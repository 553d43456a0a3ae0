"""Rerunning an analysis with other choices, as in Gruen et al. (2018), Figure 9."""

import copy
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cobaya import mpi
from cobaya.run import run as run_cobaya

from cobaya_tools import models
from cobaya_tools.chains import Chain, load_run
from cobaya_tools.fit import TRANSPORT, stored_sampler, with_transport
from lensplit.errors import InputError

type Info = dict[str, Any]


def variants(
    info: Info,
    likelihood: str | None = None,
    *,
    drop_source_bins: Sequence[int] = (),
    theta_min: Sequence[float] = (),
    theta_max: Sequence[float] = (),
    no_source_clustering: bool = False,
    data_files: Sequence[Path] = (),
) -> dict[str, Info]:
    """Return a configuration for each change, by name. With none asked for, make the paper's."""
    name = models.choose_likelihood(info, likelihood)
    with models.build_model(info) as model:
        vector = model.likelihood[name].vector
        nuisances = model.likelihood[name].nuisances.values()
    clustering = [
        p.name for p in nuisances if p.base_name == "b_src" and p.name in info.get("params", {})
    ]
    sources = sorted({n for role, n in vector.tracers if role == "src"})
    if not (drop_source_bins or theta_min or theta_max or no_source_clustering or data_files):
        angles = [row.theta for row in vector.rows if row.kind.transform]
        drop_source_bins = [sources[0], sources[-1]] if len(sources) > 1 else []
        if angles:
            theta_min = [2 * vector.metadata.get("aperture_arcmin", round(min(angles)))]
            theta_max = [250.0 if max(angles) > 250 else round(max(angles) / 2)]
        no_source_clustering = bool(clustering)
    if unknown := [n for n in drop_source_bins if n not in sources]:
        raise InputError(f"--drop-source-bin is {unknown}; the run uses the source bins {sources}.")
    if no_source_clustering and not clustering:
        raise InputError("The run has no b_src parameter, so no source clustering to remove.")

    def changed(**options: Any) -> Info:
        other = copy.deepcopy(info)
        other["likelihood"][name] = (other["likelihood"][name] or {}) | options
        return other

    found = {
        f"no_source_bin_{n}": changed(source_bins=[m for m in sources if m != n])
        for n in drop_source_bins
    }
    found |= {f"theta_min_{theta:g}": changed(theta_min=theta) for theta in theta_min}
    found |= {f"theta_max_{theta:g}": changed(theta_max=theta) for theta in theta_max}
    if no_source_clustering:
        found["no_source_clustering"] = changed() | {
            "params": info["params"] | dict.fromkeys(clustering, 0.0)
        }
    for number, path in enumerate(data_files, 1):
        found[f"data{number}_{path.stem}"] = changed(data_file=str(path))
    return {re.sub(r"[^\w-]", "_", key): other for key, other in found.items()}


def run_all(info: Info, others: dict[str, Info], *, transport: bool) -> list[Path]:
    """Run the baseline and each variant beside it, resuming what exists; return their prefixes."""
    if not info.get("output"):
        raise InputError("The configuration writes no `output`; name one, such as chains/run.")
    if Path(f"{info['output']}.updated.yaml").is_file():
        for other in others.values():
            models.blind_like(other, load_run(info["output"]))
    runs = [info] + [o | {"output": f"{info['output']}_robustness/{n}"} for n, o in others.items()]
    for other in runs[1:]:  # find every mistake before the first long run
        with models.build_model(other):
            pass
    for number, other in enumerate(runs, 1):
        if mpi.is_main_process():
            print(f"Run {number} of {len(runs)}: {other['output']}", flush=True)
        with models.cobaya_errors(quiet=False):
            # A run that exists goes on with the sampler that began it.
            swap = stored == TRANSPORT if (stored := stored_sampler(other["output"])) else transport
            chosen = with_transport(other) if swap else other
            run_cobaya(copy.deepcopy(chosen), resume=True, force=False)
    return [Path(other["output"]) for other in runs]


def shifts(runs: list[Chain], names: list[str]) -> list[dict[str, Any]]:
    """Return the move of each mean from the first run's, in units of that run's error."""
    base = runs[0].samples
    return [
        {"run": run.label}
        | {n: float((run.samples.mean(n) - base.mean(n)) / base.std(n)) for n in names}
        for run in runs[1:]
    ]
