"""One run at a time in a work folder. The kernel frees the lock when its process dies."""

import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from lensplit.errors import InputError
from measurement.parallel import SERIAL, Team

log = logging.getLogger("lensplit.measurement")


@contextmanager
def held(folder: Path, team: Team = SERIAL) -> Iterator[None]:
    """Keep other runs out of ``folder``, and remove it afterwards if it is empty.

    The first rank holds the lock for all.
    """
    with ExitStack() as stack:
        if team.from_leader(team.leads and not _acquire(folder / ".lock", stack)):
            raise InputError(
                f"The folder {folder} is in use by another run; wait until that one ends, or give "
                "this one another `output` or folder."
            )
        yield


def _acquire(path: Path, stack: ExitStack) -> bool:
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        # A run that ends meanwhile removes the file, and a lock on that one would exclude nobody.
        with suppress(FileNotFoundError):
            file = stack.enter_context(path.open("ab"))
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            except OSError as error:
                log.warning("%s has no locks (%s); start no other run in it.", path.parent, error)
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                stack.callback(_remove, path)
                return True


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
        path.parent.rmdir()
