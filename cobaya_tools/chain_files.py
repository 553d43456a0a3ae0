"""The files of a chain, which Cobaya writes in place: a full disk or a kill can cut them short."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from lensplit.errors import InputError
from lensplit.formats.atomic import atomic_path, write_text
from lensplit.formats.reading import ends_in_line_break


def sample_files(root: Path) -> list[Path]:
    """Return the files <root>.1.txt, <root>.2.txt, ..."""
    prefix = root.name + "."
    files = (path for path in root.parent.glob("*.txt") if path.name.startswith(prefix))
    return sorted(path for path in files if path.stem.removeprefix(prefix).isdigit())


def write_samples(table: Any, path: Path) -> None:
    """Write the data frame of a Cobaya collection, whole or not at all."""
    with atomic_path(path, overwrite=True) as scratch:
        np.savetxt(scratch, table.to_numpy(), "%.10g", header=" ".join(table.columns))


def refuse_torn(root: Path) -> None:
    """Stop at a sample that is cut short, which could pass for a whole one."""
    for path in sample_files(root):
        if not ends_in_line_break(path):
            raise InputError(
                f"{path} ends in a half-written line. If the chain is running, try again; if not, "
                f"run `lensplit repair {root}`."
            )


def repair(root: Path) -> list[str]:
    """Mend the files of a stopped chain, and say what was done. Whole samples are all kept."""
    from cobaya.log import LoggedError, NoLogging
    from cobaya.output import FileLock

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
