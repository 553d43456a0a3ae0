"""Resuming a run: it keeps the defaults that it began with, and its posterior must not change.

Each argument called ``info`` is a configuration in Cobaya's form, with its defaults filled in.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from cobaya.parameterization import expand_info_param
from cobaya.yaml import yaml_dump, yaml_load

from lensplit.errors import InputError

type Info = dict[str, Any]

_COMPONENTS = ("theory", "likelihood")
# What Cobaya records of a component, or what changes only how it runs.
NEUTRAL = {
    *("version", "params", "input_params", "output_params", "type", "renames"),
    *("speed", "stop_at_error", "path", "python_path"),
}


def is_whole(info: Any) -> bool:
    """Tell whether a stored configuration has its last entry, which is Cobaya's version."""
    return isinstance(info, Mapping) and {"likelihood", "params", "version"} <= info.keys()


def match_columns(info: Info, columns: Collection[str], given: Info) -> None:
    """Drop the derived parameters that later defaults added, and that stored samples lack."""
    for name, entry in list(info["params"].items()):
        if entry.get("derived") and name not in columns and name not in (given.get("params") or {}):
            del info["params"][name]


def keep_stored_defaults(info: Info, given: Info, stored: Info, stored_given: Info) -> None:
    """Give ``info`` the stored order, and the stored value of all that the user never stated.

    An option that did not exist yet enters ``stored``. ``given`` is a user's own configuration.
    """
    for block in (*_COMPONENTS, "sampler"):
        for name in (info.get(block) or {}).keys() & (stored.get(block) or {}).keys():
            new, old = info[block][name], stored[block][name]
            for option in new.keys() - _stated(given, block, name) - NEUTRAL:
                if option not in old:
                    old[option] = new[option]
                elif block != "sampler" and option not in _stated(stored_given, block, name):
                    new[option] = old[option]
            # Our likelihoods compare these with the data and the secret that they find.
            if block != "sampler":
                new |= {key: old[key] for key in ("version", "secret_id") if old.get(key)}
    stated = {*(given.get("params") or ()), *(stored_given.get("params") or ())}
    for name in info["params"].keys() - stated:
        if name in stored["params"]:
            info["params"][name] = stored["params"][name]
        elif "value" in info["params"][name]:
            stored["params"][name] = info["params"][name]
    for block in ("params", "prior", "likelihood"):  # the order of the stored columns
        if new := info.get(block):
            info[block] = {name: new[name] for name in stored.get(block) or () if name in new} | new


def _stated(given: Info, block: str, name: str) -> set[str]:
    options = (given.get(block) or {}).get(name) or {}
    return set(options) if isinstance(options, Mapping) else {"external"}


def refuse_changes(info: Info, stored: Info, classes: Mapping[tuple[str, str], Any]) -> None:
    """Stop a run whose new samples would come from another posterior than its old ones."""
    new, old = (_posterior(each, classes) for each in (info, stored))
    if changes := [
        f"\n  {place}: was {old.get(place, 'absent')}, is {new.get(place, 'absent')}"
        for place in old | new
        if old.get(place) != new.get(place)
    ]:
        raise InputError(
            "This run began with other priors or options, and its samples cannot be joined with "
            f"new ones, even under --allow-changes:{''.join(changes[:8])}\n"
            "Restore them, or start again with another `output` or with --force."
        )


def _posterior(info: Info, classes: Mapping[tuple[str, str], Any]) -> dict[str, Any]:
    """Return all that shapes the samples, by its place, as it would be once stored."""

    def entries() -> Iterator[tuple[str, Any]]:
        for block in _COMPONENTS:
            for name, options in (info.get(block) or {}).items():
                cls = classes.get((block, name))
                yield f"the {block} {name}", "present"
                neutral = NEUTRAL.union(getattr(cls, "_at_resume_prefer_new", ()))
                for option in options.keys() - neutral:
                    value = options[option]
                    if option == "blinding" and isinstance(value, Mapping):
                        value = {key: v for key, v in value.items() if key != "secret"}
                    yield f"`{option}` of {name}", value
        for name, prior in (info.get("prior") or {}).items():
            yield f"the prior {name}", prior
        for name, short in info["params"].items():
            entry = expand_info_param(short)
            for key in ("prior", "value", "derived", "drop", "periodic"):
                yield f"the {key} of {name}", entry.get(key)

    plain = yaml_load(yaml_dump(dict(entries())))
    return {place: v for place, v in plain.items() if v or type(v) in (int, float)}
