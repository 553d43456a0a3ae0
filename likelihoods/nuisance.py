"""Nuisance parameters, whose number follows the bins of the data."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from cobaya_theories.defaults import UNSTATED, Default
from lensplit.formats.vector import DataVector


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

    def expand(self, prefix: str) -> Iterator[tuple[str, Default]]:
        """Yield each parameter's name and default."""
        for number in range(1, 2 if self.n_bins is None else self.n_bins + 1):
            suffix = "" if self.n_bins is None else str(number)
            used = number in self.used
            default = Default(self.default if used else fixed(self.idle))
            default["latex"], default.idle = self.latex.replace("#", suffix), not used
            yield f"{prefix}{self.stem}{suffix}", default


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


def calibration(
    vector: DataVector, stem: str, latex: str, n_bins: int | None, used: Collection[int]
) -> Nuisance:
    """Return a shift or shear calibration. Its prior belongs to a survey, so real data has none."""
    return Nuisance(stem, latex, fixed(0.0 if vector.simulated else UNSTATED), n_bins, used)


def source_nuisances(vector: DataVector, used: Collection[int]) -> list[Nuisance]:
    """Return the photo-z shifts and shear calibrations of the sources."""
    return [
        calibration(vector, "dz_src", r"\Delta z_\mathrm{s}^{#}", len(vector.sources), used),
        calibration(vector, "m", "m_{#}", len(vector.sources), used),
    ]
