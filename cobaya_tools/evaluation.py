"""Evaluating batches of points, in local processes or on MPI ranks."""

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

import numpy as np
from cobaya import mpi

from lensplit.arrays import Array

Batch = Callable[[Array], Array]

_inherited: list[Batch] = []  # a model cannot be sent to a worker, but a forked one has it already


def _in_worker(points: Array) -> Array:
    return _inherited[-1](points)


@contextmanager
def on_processes(function: Batch, count: int) -> Iterator[Batch]:
    """Yield ``function``, with its rows shared among ``count`` local processes."""
    if count == 1:
        yield function
        return
    _inherited.append(function)
    try:
        with ProcessPoolExecutor(count, mp_context=multiprocessing.get_context("fork")) as pool:
            yield lambda points: np.concatenate(
                [*pool.map(_in_worker, np.array_split(points, count))]
            )
    finally:
        _inherited.pop()


def _share_of(function: Batch, points: Array) -> list[Array | Exception]:
    """Evaluate this rank's share. A failure goes to the root, so that no rank is left waiting."""
    try:
        return mpi.gather(function(np.array_split(points, mpi.size())[mpi.rank()]))
    except Exception as error:
        return mpi.gather(RuntimeError(f"rank {mpi.rank()} failed: {error!r}"))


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
