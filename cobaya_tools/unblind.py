"""The deliberate end of a blind analysis."""

from pathlib import Path
from typing import Any

import numpy as np
from cobaya.model import Model
from cobaya.yaml import yaml_dump

from cobaya_tools import models
from cobaya_tools.chain_files import sample_files, write_samples
from cobaya_tools.chains import Chain
from cobaya_tools.evaluation import evaluate
from cobaya_tools.goodness import goodness_of_fit
from lensplit.arrays import Array
from lensplit.blinding import Secret
from lensplit.errors import InputError
from lensplit.formats.atomic import check_outputs, write_text


def open_configuration(run: Chain, output: Path) -> dict[str, Any]:
    """Return the run's configuration with the blinding switched off."""
    info = models.load_configuration(f"{run.root}.updated.yaml")
    for name in run.blindings:
        info["likelihood"][name].pop("secret_id")
        info["likelihood"][name]["blinding"] = False
    return info | {"output": str(output)}


def unblind(
    run: Chain,
    secret_path: Path,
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
    for name in run.blindings:  # each must be of this secret
        secret = Secret(secret_path, run.info["likelihood"][name]["secret_id"])
    if output.absolute() == run.root.absolute():
        raise InputError(f"The open run needs a prefix other than {run.root}, which stays blind.")
    data_blind = any(b.get("factors") or b.get("shift") for b in run.blindings.values())
    target = Path(f"{output}.yaml" if data_blind else f"{output}.updated.yaml")
    check_outputs(target, *([] if data_blind else sample_files(output)), overwrite=overwrite)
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
            info["params"] = model.info()["params"]  # with any derived ones that blinding left out
            temperature = next(iter((info.get("sampler") or {"": {}}).values())).get("temperature")
            opened = {
                Path(f"{output}{path.name.removeprefix(run.root.name)}"): _opened(
                    model, path, offsets
                )
                for path in sample_files(run.root)
            }
            _clear(output)
            for path, columns in opened.items():
                write_samples(model, *columns, path, temperature or 1)
            for suffix in (".logZ", ".checkpoint"):  # offsets change neither
                if (source := Path(f"{run.root}{suffix}")).is_file():
                    write_text(Path(f"{output}{suffix}"), source.read_text("utf-8"), overwrite=True)
    text = yaml_dump(info if data_blind else info | {"output": output.name})
    write_text(target, text, overwrite=overwrite)

    report |= {f"offset of {name}": value for name, value in offsets.items()}
    for blinding in run.blindings.values():
        report |= {f"factor on {name}": secret.factor(name) for name in blinding.get("factors", ())}
        for name, sigma in blinding.get("shift", {}).items():
            report[f"shift of {name}"] = secret.shift(name, float(sigma))
    return report | (
        {"configuration to run": str(target)} if data_blind else {"chain": str(output)}
    )


def _clear(output: Path) -> None:
    # Without this file a prefix is no run, so it goes first and comes back last.
    Path(f"{output}.updated.yaml").unlink(missing_ok=True)
    for path in sample_files(output):
        path.unlink()


def _opened(model: Model, source: Path, offsets: dict[str, float]) -> tuple[Array, Array, Array]:
    """Take the offsets off the points, and evaluate every other column again."""
    blind = np.atleast_1d(np.genfromtxt(source, names=True, deletechars=""))
    points = np.transpose([blind[name] - offsets.get(name, 0) for name in model.prior.params])
    points = points.clip(*model.prior.bounds().T)  # the file's rounding can cross an edge
    return points, blind["weight"], evaluate(model, points)
