"""Chains on disk: loading them, and summarising them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from getdist import MCSamples, chains, loadMCSamples

from cobaya_tools.chain_files import refuse_torn
from lensplit.errors import InputError
from lensplit.formats.atomic import write_text
from lensplit.formats.reading import reading

BURN_IN = 0.3


@dataclass(frozen=True)
class Run:
    """The prefix of a run's files, and the configuration that Cobaya stored with them."""

    root: Path
    info: dict[str, Any]

    def _options(self, name: str) -> dict[str, Any]:
        """Return one option of each likelihood that has it set."""
        likelihoods = self.info["likelihood"].items()
        return {key: like[name] for key, like in likelihoods if (like or {}).get(name)}

    @property
    def descriptions(self) -> list[str]:
        """What the data files say of themselves."""
        return list(map(str, self._options("description").values()))

    @property
    def blindings(self) -> dict[str, dict[str, Any]]:
        """The option ``blinding`` of each likelihood that is blind."""
        return self._options("blinding")

    @property
    def offsets(self) -> dict[str, tuple[float, str]]:
        """The sigma and the secret's public name, of each parameter with a hidden offset."""
        secrets = self._options("secret_id")
        return {
            name: (float(sigma), secrets[key])
            for key, blinding in self.blindings.items()
            for name, sigma in blinding.get("parameters", {}).items()
        }

    @property
    def data_identity(self) -> list[str]:
        """What two runs share only if they saw the same values."""
        versions = [str(version) for version in self._options("version").values()]
        hidden = [
            f"{self._options('secret_id')[key]} {blinding.get('factors')} {blinding.get('shift')}"
            for key, blinding in self.blindings.items()
            if blinding.get("factors") or blinding.get("shift")
        ]
        return sorted([version.partition("+")[2] for version in versions] + hidden)

    @property
    def label(self) -> str:
        """The run's name, and whether it is simulated or blind."""
        notes = ["simulated data"] * bool(self._options("simulated")) + ["blind"] * bool(
            self.blindings
        )
        return f"{self.root.name} ({', '.join(notes)})" if notes else self.root.name


@dataclass(frozen=True)
class Chain(Run):
    """A run with its samples, after burn-in."""

    samples: MCSamples

    @property
    def sampled(self) -> list[str]:
        """The names of the sampled parameters."""
        return self.samples.getParamNames().getRunningNames()


class _TextLoader(yaml.SafeLoader):
    """Reads a stored configuration, and leaves any Python object that it names as None."""


_TextLoader.add_multi_constructor("tag:yaml.org,2002:python/", lambda *_: None)


def load_run(path: Path | str) -> Run:
    """Find a run by its ``output`` prefix, or by any of its files."""
    root = Path(path)
    while not (stored := Path(f"{root}.updated.yaml")).is_file():
        if not (root.suffix and Path(path).is_file()):
            raise InputError(f"There is no run at {path}; give its prefix, such as chains/des_br.")
        root = root.with_suffix("")
    with reading(stored, "the configuration of a run"):
        info = yaml.load(stored.read_text(encoding="utf-8"), _TextLoader)
        if not {"likelihood", "params"} <= info.keys():
            raise ValueError("it lacks `likelihood` or `params`")
    return Run(root, info)


def load_chain(path: Path | str, burn_in: float = BURN_IN) -> Chain:
    """Load the samples of a run. Only MCMC has a burn-in."""
    run = load_run(path)
    refuse_torn(run.root)
    is_mcmc = "mcmc" in (run.info.get("sampler") or {}) and "post" not in run.info
    chains.print_load_details = False
    try:
        # GetDist's cache is a pickle, which can also outlive the chain that it was made from.
        samples = loadMCSamples(
            str(run.root.absolute()), no_cache=True, settings={"ignore_rows": burn_in * is_mcmc}
        )
    except (OSError, ValueError, LookupError, TypeError, chains.WeightedSampleError) as error:
        raise InputError(
            f"{run.root} has no usable samples ({error}); let it run on. If it was cut short, "
            "run `lensplit repair` on it."
        ) from error
    for name in run.offsets:  # the stated edges are those of the true values
        samples.ranges.lower.pop(name, None)
        samples.ranges.upper.pop(name, None)
    return Chain(run.root, run.info, samples)


def varying(runs: list[Chain], required: Sequence[str] = ()) -> list[str]:
    """Return the parameters that vary in any of the chains, which must include ``required``."""
    names = {
        name: None
        for run in runs
        for name in run.samples.getParamNames().list()
        if np.ptp(run.samples[name]) > 0 and not name.startswith(("chi2", "minuslog"))
    }
    if unknown := [name for name in required if name not in names]:
        where = ", ".join(run.root.name for run in runs)
        raise InputError(f"{unknown} do not vary in {where}; choose among {', '.join(names)}.")
    return list(names)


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
    write_text(path, "# Written by `lensplit proposal`.\n" + text, overwrite=overwrite)
