"""Evaluating batches of points, in local processes or on MPI ranks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from cobaya import mpi

from lensplit.arrays import Array
from lensplit.processes import on_workers

Batch = Callable[[Array], Array]


@contextmanager
def on_processes(function: Batch, count: int) -> Iterator[Batch]:
    """Yield ``function``, with its rows shared among ``count`` local processes."""
    with on_workers(function, count, fork=True) as evaluate:
        yield lambda points: np.concatenate([*evaluate(np.array_split(points, count))])


def _share_of(function: Batch, points: Array) -> list[Array | Exception]:
    """Evaluate this rank's share. A failure goes to the root, so that no rank is left waiting."""
    try:
        return mpi.gather(function(np.array_split(points, mpi.size())[mpi.rank()]))
    except Exception as error:
        return mpi.gather(ChildProcessError(f"Rank {mpi.rank()} failed: {error!r}"))


def serve(function: Batch) -> None:
    """On a rank other than the root, evaluate until the root leaves ``on_ranks``."""
    while (points := mpi.share(None)) is not None:
        _share_of(function, points)


@contextmanager
def on_ranks(function: Batch) -> Iterator[Batch]:
    """On the root, yield ``function`` with its rows shared among the ranks."""

    def shared(points: Array) -> Array:
        shares = _share_of(function, mpi.share(points))
        for share in shares:
            if isinstance(share, Exception):
                raise share
        return np.concatenate([np.asarray(share) for share in shares])

    try:
        yield shared
    finally:
        mpi.share(None)
