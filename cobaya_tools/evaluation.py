"""Evaluating batches of points, in local processes or on MPI ranks."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import dill
import numpy as np
from cobaya import mpi
from cobaya.log import NoLogging
from cobaya.model import Model, get_model

from lensplit.arrays import Array
from lensplit.processes import on_workers
from likelihoods.batches import Posterior

type Batch = Callable[[Array], Array]


def table_width(model: Model) -> int:
    """Count the log-priors, log-likelihoods and derived parameters of a point."""
    return len(model.prior) + len(model.likelihood) + len(model.derived_params)


def evaluate(model: Model, points: Array) -> Array:
    """Return those of each point, shape (n_point, width). A rejected point has -inf for all."""
    result = Posterior(model, "single")(points)
    table = np.hstack([result.logpriors, result.loglikes, result.derived])
    table[result.logpost == -np.inf] = -np.inf
    return table


def add_samples(collection: Any, model: Model, points: Array, weights: Array, table: Array) -> None:
    """Put points, and their rows from ``evaluate``, into a Cobaya collection."""
    cuts = np.cumsum([len(model.prior), len(model.likelihood)])
    for point, weight, row in zip(points, weights, table, strict=True):
        logpriors, loglikes, derived = np.split(row, cuts)
        collection.add(
            point, logpriors=logpriors, loglikes=loglikes, derived=derived, weight=weight
        )


class _Worker:
    """Builds its own copy of a model, in the process that first calls it."""

    def __init__(self, model: Model) -> None:
        info = model.info() | {"stop_at_error": all(c.stop_at_error for c in model.components)}
        # A configuration made in Python may hold lambdas, which multiprocessing cannot send.
        self._info = dill.dumps(info, recurse=True)

    @cached_property
    def _model(self) -> Model:
        mpi.set_mpi_disabled()
        with NoLogging(logging.WARNING):  # the parent has said it all
            return get_model(dill.loads(self._info))  # noqa: S301

    def __call__(self, points: Array) -> Array:
        return evaluate(self._model, points)


@contextmanager
def on_processes(model: Model, count: int) -> Iterator[Batch]:
    """Yield ``evaluate`` for a model, with the points shared among ``count`` local processes."""
    with on_workers(_Worker(model) if count > 1 else partial(evaluate, model), count) as work:
        yield lambda points: np.concatenate([*work(np.array_split(points, count))])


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
