"""Parameter values that can only be a slip of units or of convention."""

from collections.abc import Mapping
from typing import Any

from lensplit.errors import InputError

# The range that a value, or the median of a prior, must lie in; and what the parameter is.
_PLAUSIBLE = {
    "omegam": (0, 2, "the matter's share of the critical density, such as 0.3"),
    "omegab": (0, 0.2, "the baryons' share of the critical density, such as 0.048"),
    "H0": (20, 150, "in km/s/Mpc, such as 70"),
    "ns": (0.5, 1.5, "the primordial slope, such as 0.96"),
    "omnuh2": (0, 0.03, "the sum of the neutrino masses over 93.14 eV, such as 0.000645"),
    "As": (1e-11, 1e-7, "the amplitude itself, such as 2.1e-9"),
    "sigma8": (0.01, 5, "the amplitude itself, such as 0.8"),
    "m": (-0.7, 0.7, "the m of a factor 1 + m on the shear, such as 0.012"),
}


def refuse_implausible(model: Any, kinds: Mapping[str, str]) -> None:
    """Check the inputs of a Cobaya model. ``kinds`` maps each name to its entry in the table."""
    medians = [float(pdf.median()) for pdf in model.prior.pdf]
    inputs = model.parameterization.to_input(medians)
    for name, kind in kinds.items():
        low, high, meaning = _PLAUSIBLE[kind]
        if name in inputs and (inputs[name] < low or inputs[name] > high):
            raise InputError(
                f"`params` puts {name} at {inputs[name]:.4g}, outside {low:g} to {high:g}. "
                f"It is {meaning}."
            )
