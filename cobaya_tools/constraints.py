"""The table of a chain's constraints, less any value that would undo its blinding."""

import re
from typing import NamedTuple

from cobaya.tools import get_scipy_1d_pdf
from getdist import MCSamples

from cobaya_tools.chains import Chain
from lensplit.blinding import OFFSET_RANGE

_BIAS = re.compile(r"(?!.*b_src).*(?<!omega)b\d*")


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


def is_bias(name: str) -> bool:
    """Tell a galaxy bias, whose expected value would give away the amplitude of a blind run."""
    return bool(_BIAS.fullmatch(name))


def _follows_its_prior(run: Chain, name: str) -> bool:
    """Tell whether the prior places a shifted posterior, which then shows the offset."""
    if any(re.search(rf"\b{name}\b", str(text)) for text in (run.info.get("prior") or {}).values()):
        return True
    prior = get_scipy_1d_pdf(run.info["params"][name]["prior"])
    values, mean, std = run.samples[name], run.samples.mean(name), run.samples.std(name)
    reach = OFFSET_RANGE * run.offsets[name][0] + std
    return std > prior.std() / 2 or any(
        abs(end - mean) < 2 * std and abs(end - edge) < reach
        for end, edge in zip((values.min(), values.max()), prior.support(), strict=True)
    )


def withheld(run: Chain) -> set[str]:
    """Name the parameters whose position would tell a hidden offset."""
    if not run.offsets:
        return set()
    names = run.samples.getParamNames().list()
    telling = {name for name in run.offsets if _follows_its_prior(run, name)}
    biases = set(filter(is_bias, run.sampled))
    derived = set(names) - set(run.sampled)
    return telling | biases | (derived if telling else derived - {"S8", "sigma8", "As"})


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
        hidden = withheld(run)
        for name in filter(run.samples.getParamNames().hasParam, names):
            cells = (
                f"{'blind':>11}" if name in hidden and field != "std" else f"{value:11.4g}"
                for field, value in constraint(run.samples, name)._asdict().items()
            )
            lines.append(f"  {name:12}{''.join(cells)}")
    return "\n".join(lines)
