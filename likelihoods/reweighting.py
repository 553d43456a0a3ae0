"""Checks on the changes that Cobaya's ``post`` is about to make to a stored chain."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

from cobaya.tools import resolve_packages_path, str_to_list

from lensplit.errors import InputError
from lensplit.formats.fingerprint import fingerprint
from likelihoods.independence import overlap, sample_of


def check_reweighting(chain: Mapping[str, Any], surveys: Mapping[str, Any]) -> None:
    """Refuse to reweight a blind chain, or to add data that the chain holds.

    ``chain`` is the stored configuration with its ``post`` block, and ``surveys`` the class of each
    survey likelihood in either.
    """
    post = chain["post"]
    add, remove = post["add"], post.get("remove") or {}
    blindings = [
        options.get("blinding") or {}
        for block in (chain, add)
        for options in block["likelihood"].values()
    ]
    reweights = any(block.get(key) for block in (add, remove) for key in ("likelihood", "prior"))
    reweights |= any("prior" in entry for entry in add["params"].values())
    if reweights and any(each.get("parameters") or each.get("shift") for each in blindings):
        raise InputError(
            "`post` would change the likelihoods or priors of a blind chain, at a cosmology that "
            "is shifted. Unblind it first, or run a blind chain with the change."
        )
    if not (added := add["likelihood"].keys() & surveys.keys()):
        return
    removed = str_to_list(remove.get("likelihood") or [])
    columns = chain["params"].keys() - str_to_list(remove.get("params") or [])
    packages = post.get("packages_path") or chain.get("packages_path") or resolve_packages_path()
    samples = []
    for name in sorted(added | (surveys.keys() - removed)):
        options = (add if name in added else chain)["likelihood"][name]
        vector = surveys[name].load(
            surveys[name].get_defaults() | options | {"packages_path": packages}
        )
        samples.append(sample_of(name, vector, options.get("independent_of")))
        # Cobaya copies a derived parameter that it is not told to remove.
        old = chain["likelihood"].get(name, {})
        stale = columns.intersection(old.get("output_params", ()))
        if stale and name in added and not old["version"].endswith(fingerprint(vector)):
            raise InputError(f"{min(stale)} is of other data; add it to `remove: params`.")
    for first, second in combinations(samples, 2):
        if {first.name, second.name} & added and (objection := overlap(first, second)):
            raise InputError(objection)
