"""Mending the files of a chain, which Cobaya writes in place: a full disk or a kill tears them."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import yaml
from cobaya import __version__ as cobaya_version
from cobaya.input import update_info
from cobaya.log import LoggedError, NoLogging
from cobaya.output import FileLock
from cobaya.tools import recursive_update, sort_cosmetic
from cobaya.yaml import yaml_dump

from cobaya_theories.resuming import is_whole, match_columns
from cobaya_tools import models
from cobaya_tools.chain_files import sample_files
from cobaya_tools.chains import read_yaml
from lensplit.errors import InputError
from lensplit.formats.atomic import atomic_path, write_text


def repair(root: Path) -> list[str]:
    """Mend the files of a stopped chain, and say what was done. Whole samples are all kept."""
    if not (files := sample_files(root)):
        raise InputError(f"There are no samples at {root}; give the prefix, such as chains/des_br.")
    try:
        with NoLogging(100):
            lock = FileLock(f"{root}.input.yaml")
    except LoggedError:
        Path(f"{root}.input.yaml.lock_err").unlink(missing_ok=True)  # it would stop the chain
        raise InputError(
            f"{root} is running, or its folder is not writable; stop it first."
        ) from None
    with lock:
        notes = [
            *map(_mend_samples, files),
            _mend_proposal(Path(f"{root}.covmat")),
            _mend_checkpoint(Path(f"{root}.checkpoint"), len(files)),
            _mend_configuration(root),
        ]
    return [note for note in notes if note]


def _mend_samples(path: Path) -> str:
    header, *lines = path.read_bytes().splitlines(keepends=True) or [b""]
    width = len(header.lstrip(b"#").split())
    whole = [line for line in lines if line.endswith(b"\n") and len(line.split()) == width]
    if not whole:
        path.unlink()
        return f"Removed {path}, which held no whole sample."
    if len(whole) == len(lines):
        return ""
    with atomic_path(path, overwrite=True) as scratch:
        scratch.write_bytes(b"".join([header, *whole]))
    return f"Dropped {len(lines) - len(whole)} broken line(s) of {path}; {len(whole)} remain."


def _mend_proposal(path: Path) -> str:
    if not path.exists():
        return ""
    lines = path.read_bytes().splitlines(keepends=True) or [b""]
    if lines[-1].endswith(b"\n") and len(lines) == len(lines[0].split()):  # "#", then the names
        return ""
    path.unlink()
    return f"Removed the incomplete {path}; the chain will learn its proposal again."


def _mend_checkpoint(path: Path, n_chains: int) -> str:
    text = path.read_text(encoding="utf-8") if path.exists() else None
    if text is None or ("mpi_size" in text and text.endswith("\n")):  # its last entry
        return ""
    state = {"converged": False, "Rminus1_last": np.inf, "burn_in": 0, "mpi_size": n_chains}
    write_text(path, yaml.safe_dump({"sampler": {"mcmc": state}}, sort_keys=False), overwrite=True)
    return f"Wrote the incomplete {path} again."


def _mend_configuration(root: Path) -> str:
    """Make the stored configuration again from the input, if that gives the last sample back."""
    path = Path(f"{root}.updated.yaml")
    with suppress(InputError):
        if is_whole(read_yaml(path)):
            return ""
    given = models.load_configuration(f"{root}.input.yaml")
    with models.build_model(given) as model, models.cobaya_errors():
        info = recursive_update(update_info(given), model.info())
        for file in sample_files(root)[:1]:
            last = np.atleast_1d(np.genfromtxt(file, names=True, deletechars=""))[-1]
            match_columns(info, last.dtype.names, given)
            temperature = next(iter(info["sampler"].values())).get("temperature") or 1
            stored = -last["minuslogpost"] * temperature
            same = set(model.prior.params) <= set(last.dtype.names) and np.isclose(
                model.logpost([last[name] for name in model.prior.params]), stored, 1e-4, 0.02
            )
            if not same:
                raise InputError(
                    f"{path} is cut short, and {root}.input.yaml does not give the posterior of "
                    f"{file}; restore the data, secret and options that the chain began with."
                )
    for options in info["likelihood"].values():
        options.pop("params", None)
    write_text(path, yaml_dump(sort_cosmetic(info) | {"version": cobaya_version}), overwrite=True)
    return f"Made the incomplete {path} again from {root}.input.yaml."
