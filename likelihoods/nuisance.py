"""Nuisance parameters, whose number follows the bins of the data."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple


class Nuisance(NamedTuple):
    """A parameter, or one for each of ``n_bins`` bins, with its Cobaya defaults.

    ``used`` lists the bins that the fitted rows depend on; a parameter with no bins is bin 1. The
    others are still accepted, so that a cut needs no change of ``params``, but default to ``idle``.
    """

    stem: str
    latex: str
    default: dict[str, Any]
    n_bins: int | None = None
    used: Collection[int] = (1,)
    idle: float = 0.0

    def expand(self, prefix: str) -> Iterator[tuple[str, dict[str, Any], bool]]:
        """Yield each parameter's name, its defaults, and whether the fit depends on it."""
        for number in range(1, 2 if self.n_bins is None else self.n_bins + 1):
            suffix = "" if self.n_bins is None else str(number)
            used = number in self.used
            default = self.default if used or "value" in self.default else {"value": self.idle}
            latex = self.latex.replace("#", suffix)
            yield f"{prefix}{self.stem}{suffix}", default | {"latex": latex}, used


def fixed(value: float) -> dict[str, Any]:
    """Return the defaults of a parameter that is not sampled."""
    return {"value": value}


def flat(low: float, high: float, start: float, proposal: float) -> dict[str, Any]:
    """Return the defaults of a parameter with a flat prior."""
    return {
        "prior": {"min": low, "max": high},
        "ref": {"dist": "norm", "loc": start, "scale": 4 * proposal},
        "proposal": proposal,
    }


def source_nuisances(count: int, used: Collection[int]) -> list[Nuisance]:
    """Return the photo-z shifts and shear calibrations. Their priors belong to a survey."""
    return [
        Nuisance("dz_src", r"\Delta z_\mathrm{s}^{#}", fixed(0.0), count, used),
        Nuisance("m", "m_{#}", fixed(0.0), count, used),
    ]
