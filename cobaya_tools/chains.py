"""Chains on disk: loading them, and summarising them."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from getdist import MCSamples, chains, loadMCSamples

import yaml
from lensplit.errors import InputError
from lensplit.formats.atomic import atomic_path

BURN_IN = 0.3


class Chain(NamedTuple):
    """Samples after burn-in, and the configuration that Cobaya stored beside them."""

    root: Path
    samples: MCSamples
    info: dict[str, Any]

    @property
    def simulated(self) -> bool:
        """Whether any likelihood was fitted to simulated data."""
        return any((like or {}).get("simulated") for like in self.info["likelihood"].values())

    @property
    def descriptions(self) -> list[str]:
        """What the data files say of themselves."""
        notes = [(like or {}).get("description") for like in self.info["likelihood"].values()]
        return [str(note) for note in notes if note]

    @property
    def label(self) -> str:
        """The chain's name, with the kind of its data."""
        return self.root.name + " (simulated data)" * self.simulated

    @property
    def sampled(self) -> list[str]:
        """The names of the sampled parameters."""
        return self.samples.getParamNames().getRunningNames()


class _TextLoader(yaml.SafeLoader):
    """Reads a stored configuration, and leaves any Python object that it names as None."""


_TextLoader.add_multi_constructor("tag:yaml.org,2002:python/", lambda *_: None)


def load_chain(path: Path | str, burn_in: float = BURN_IN) -> Chain:
    """Load a run by its ``output`` prefix, or by any of its files. Only MCMC has a burn-in."""
    root = Path(path)
    while not (stored := root.with_name(root.name + ".updated.yaml")).is_file():
        if not root.suffix:
            raise InputError(f"There is no run at {path}; give its prefix, such as chains/des_br.")
        root = root.with_suffix("")
    info = yaml.load(stored.read_text(encoding="utf-8"), _TextLoader)
    is_mcmc = "mcmc" in (info.get("sampler") or {}) and "post" not in info
    chains.print_load_details = False
    try:
        # GetDist's cache is a pickle, which can also outlive the chain that it was made from.
        samples = loadMCSamples(
            str(root.absolute()), no_cache=True, settings={"ignore_rows": burn_in * is_mcmc}
        )
    except (OSError, ValueError, chains.WeightedSampleError) as error:
        raise InputError(f"{root} has no usable samples ({error}); let the run go on.") from error
    return Chain(root, samples, info)


class Constraint(NamedTuple):
    """One parameter's marginal posterior, with the shortest interval that holds 68% of it."""

    mean: float
    std: float
    peak: float
    low: float
    high: float


def constraint(samples: MCSamples, name: str) -> Constraint:
    """Summarise one parameter."""
    density = samples.get1DDensity(name)
    low, high = density.getLimits(0.6827)[:2]
    peak = density.x[density.P.argmax()]
    return Constraint(*map(float, (samples.mean(name), samples.std(name), peak, low, high)))


def constraints_table(runs: list[Chain], names: list[str]) -> str:
    """Return a plain table for each chain, of those of ``names`` that it has."""
    lines = []
    for run in runs:
        lines += [
            run.label,
            *run.descriptions,
            f"  {'':12}"
            + "".join(f"{h:>11}" for h in ("mean", "std", "peak", "68% low", "68% high")),
        ]
        for name in filter(run.samples.getParamNames().hasParam, names):
            cells = "".join(f"{value:11.4g}" for value in constraint(run.samples, name))
            lines.append(f"  {name:12}{cells}")
    return "\n".join(lines)


def write_proposal(run: Chain, path: Path, *, overwrite: bool = False) -> None:
    """Write the posterior covariance as options of Cobaya's ``mcmc``, for ``!defaults``."""
    covariance = run.samples.cov(run.sampled)
    errors = np.sqrt(np.diag(covariance))
    # Shrinking the correlations a little keeps the matrix positive definite once it is rounded.
    covariance = covariance + 1e-4 * np.diag(errors**2)
    rows = [[float(f"{value:.5g}") for value in row] for row in (covariance + covariance.T) / 2]
    text = yaml.safe_dump(
        {"covmat_params": run.sampled, "covmat": rows},
        default_flow_style=None,
        width=1000,
        sort_keys=False,
    )
    with atomic_path(path, overwrite=overwrite) as scratch:
        scratch.write_text("# Written by `lensplit proposal`.\n" + text, encoding="utf-8")
