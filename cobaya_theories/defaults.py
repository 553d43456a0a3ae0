"""The default of a parameter: which of several holds, and what a user may write over it."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from lensplit.errors import InputError
from lensplit.model.parameters import Parameter

UNSTATED = math.nan  # the value of a parameter that only the user can supply
_NO_EFFECT_ALONE = {"min", "max", "ref", "proposal", "derived"}


class Default(dict[str, Any]):
    """An entry of Cobaya's ``params`` that one of our components supplies."""

    idle = False  # no fitted row depends on the parameter

    @property
    def rank(self) -> int:
        """Order defaults by caution: idle, fixed, sampled, then left to the user."""
        if self.idle:
            return 0
        return 2 if "prior" in self else 3 if math.isnan(self.get("value", 0)) else 1


def default_of(parameter: Parameter, *, real: bool = False) -> Default:
    """Return Cobaya's entry for a parameter. The calibrations of ``real`` data have no default."""
    entry = Default(value=parameter.default)
    if parameter.used and parameter.prior:
        low, high, start = parameter.prior
        scale = 20 * parameter.step
        ref = {"dist": "norm", "loc": start, "scale": 2 * scale}
        entry = Default(prior={"min": low, "max": high}, ref=ref, proposal=scale)
    elif parameter.used and parameter.calibration and real:
        entry = Default(value=UNSTATED)
    entry["latex"], entry.idle = parameter.label, not parameter.used
    return entry


def refuse_implausible(model: Any, parameters: Iterable[Parameter]) -> None:
    """Check the inputs of a Cobaya model, at the medians of its priors."""
    inputs = model.parameterization.to_input([float(pdf.median()) for pdf in model.prior.pdf])
    for parameter in parameters:
        parameter.check_plausible(inputs.get(parameter.name, math.nan))


def for_component(name: str, entry: Any, component: str) -> str:
    """Complete a parameter's name that ends in ``_*`` with its component's."""
    if not isinstance(entry, Default):
        return name
    short = component.removeprefix("likelihoods.")
    return name.replace("*", "".join(c if c.isalnum() else "_" for c in short))


def reconciled(components: Mapping[str, Mapping[str, Any] | None]) -> dict[str, dict[str, Any]]:
    """Leave each of our parameters to one component: a foreign one, or the most cautious."""
    entries = [
        (component, for_component(name, entry, component), entry)
        for component, params in components.items()
        for name, entry in (params or {}).items()
    ]
    chosen: dict[str, Any] = {}
    for _, name, entry in sorted(entries, key=lambda each: getattr(each[2], "rank", math.inf)):
        chosen[name] = entry
    result: dict[str, dict[str, Any]] = {component: {} for component in components}
    for component, name, entry in entries:
        if not isinstance(entry, Default) or entry is chosen[name]:
            result[component][name] = entry
    return result


def refuse_ignored_entries(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    """Stop at an entry that looks like a prior, and would leave our default in force."""
    for name, entry in given.items():
        default = defaults.get(name)
        if not (isinstance(default, Default) and isinstance(entry, Mapping)):
            continue
        if "prior" in entry and "value" in entry:
            raise InputError(f"`params` gives {name} both a `prior` and a `value`; keep one.")
        ignored = entry.keys() & _NO_EFFECT_ALONE
        if ignored and not ("prior" in entry or "value" in entry or "derived" in default):
            raise InputError(
                f"`params` has {name}: {dict(entry)}, in which {sorted(ignored)} would have no "
                f"effect. To sample it, write {name}: {{prior: {{min: LOW, max: HIGH}}}}; to fix "
                f"it, {name}: VALUE."
            )
