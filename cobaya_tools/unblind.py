"""The deliberate end of a blind analysis."""

from pathlib import Path
from typing import Any

import numpy as np
from cobaya.collection import SampleCollection
from cobaya.model import Model
from cobaya.yaml import yaml_dump
from tqdm import tqdm

from cobaya_tools import models
from cobaya_tools.chains import Chain
from cobaya_tools.goodness import goodness_of_fit
from lensplit.blinding import Secret
from lensplit.errors import InputError
from lensplit.formats.atomic import atomic_path, refuse_existing


def open_configuration(run: Chain, output: Path) -> dict[str, Any]:
    """Return the run's configuration with the blinding switched off."""
    info = models.load_configuration(f"{run.root}.updated.yaml")
    for name in run.blindings:
        info["likelihood"][name].pop("secret_id")
        info["likelihood"][name]["blinding"] = False
    return info | {"output": str(output)}


def unblind(
    run: Chain,
    secret: Secret,
    output: Path,
    *,
    least_p: float | None = None,
    fits: int = 100,
    overwrite: bool = False,
) -> dict[str, float | str]:
    """Write the open run under the prefix ``output``, and return what was hidden.

    Parameter offsets come off the samples. Blinded data cannot be undone in a chain, so then only
    a configuration is written, to be run. A fit with p < ``least_p`` stays blind.
    """
    if not run.blindings:
        raise InputError(f"{run.root} is not blind.")
    if {run.info["likelihood"][name]["secret_id"] for name in run.blindings} != {secret.identifier}:
        raise InputError(f"{run.root} was blinded with another secret; give that one.")
    if output.absolute() == run.root.absolute():
        raise InputError(f"The open run needs a prefix other than {run.root}, which stays blind.")
    data_blind = any(b.get("factors") or b.get("shift") for b in run.blindings.values())
    target = Path(f"{output}.yaml" if data_blind else f"{output}.updated.yaml")
    refuse_existing(target, overwrite=overwrite)
    offsets = {name: secret.offset(name, sigma) for name, (sigma, _) in run.offsets.items()}
    info = open_configuration(run, output)
    report: dict[str, float | str] = {}

    with models.build_model(info) as model, models.cobaya_errors():
        if least_p is not None:
            start, scales = models.start_from_chain(run)
            start = {name: value - offsets.get(name, 0) for name, value in start.items()}
            p_value = goodness_of_fit(model, start, scales, fits, seed=0)["p_value"]
            if p_value < least_p:
                raise InputError(
                    f"The fit has p = {p_value:.2g}, below {least_p:g}; it stays blind."
                )
            report["p_value"] = p_value
        if not data_blind:
            for path in _chain_files(output):
                refuse_existing(path, overwrite=overwrite)
                path.unlink()
            for path in _chain_files(run.root):
                _write_open_chain(
                    model, path, offsets, Path(f"{output}{path.name.removeprefix(run.root.name)}")
                )
            if (evidence := Path(f"{run.root}.logZ")).is_file():  # offsets leave it unchanged
                with atomic_path(Path(f"{output}.logZ"), overwrite=overwrite) as scratch:
                    scratch.write_bytes(evidence.read_bytes())
    with atomic_path(target, overwrite=overwrite) as scratch:
        scratch.write_text(
            yaml_dump(info if data_blind else info | {"output": output.name}), encoding="utf-8"
        )

    report |= {f"offset of {name}": value for name, value in offsets.items()}
    for blinding in run.blindings.values():
        report |= {f"factor on {name}": secret.factor(name) for name in blinding.get("factors", ())}
        for name, sigma in blinding.get("shift", {}).items():
            report[f"shift of {name}"] = secret.shift(name, float(sigma))
    return report | (
        {"configuration to run": str(target)} if data_blind else {"chain": str(output)}
    )


def _chain_files(root: Path) -> list[Path]:
    prefix = root.name + "."
    files = (path for path in root.parent.glob("*.txt") if path.name.startswith(prefix))
    return sorted(path for path in files if path.stem.removeprefix(prefix).isdigit())


def _write_open_chain(model: Model, source: Path, offsets: dict[str, float], target: Path) -> None:
    """Take the offsets off, and evaluate every other column again."""
    blind = np.atleast_1d(np.genfromtxt(source, names=True, deletechars=""))
    points = np.transpose([blind[name] - offsets.get(name, 0) for name in model.prior.params])
    points = points.clip(*model.prior.bounds().T)  # the file's rounding can cross an edge
    collection = SampleCollection(model)
    for weight, point in zip(blind["weight"], tqdm(points, source.name, disable=None), strict=True):
        collection.add(point, logpost=model.logposterior(point), weight=weight)
    with atomic_path(target) as scratch:
        np.savetxt(
            scratch, collection.data.to_numpy(), "%.10g", header=" ".join(collection.columns)
        )
