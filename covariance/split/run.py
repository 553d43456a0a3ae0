"""Makes the mocks that a folder lacks, on local processes or on the ranks of ``mpirun``."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

from threadpoolctl import threadpool_limits

from covariance.split.settings import MockSettings
from covariance.split.simulator import Simulator
from covariance.split.store import Store, describe
from covariance.split.survey import MockSurvey
from measurement.parallel import SERIAL, Team

log = logging.getLogger("lensplit.covariance")
_worker: dict[str, tuple[Simulator, Store]] = {}


def make_mocks(settings: MockSettings, survey: MockSurvey, team: Team = SERIAL) -> Store:
    """Make and save the missing mocks, and return their folder once all are in it.

    Without MPI, ``team.threads`` is the number of processes. With it, each rank is one process,
    and all must see the same folder.
    """
    store = Store(settings.mock_folder, describe(settings, survey), len(survey.vector.rows))
    # One thread keeps the order of every sum, and so each mock, the same however it is run.
    with threadpool_limits(1):
        missing, simulator = [], None
        if team.leads and (missing := store.missing(settings.n_mocks)):
            store.record_settings()
            log.info("Preparing %d of %d mocks in %s", len(missing), settings.n_mocks, store.folder)
            simulator = Simulator(survey, settings.params, settings.seed, settings.nside_lines)
        if team.comm:
            missing, simulator = team.comm.bcast((missing, simulator))
        if simulator is None:
            return store
        done = settings.n_mocks - len(missing)
        with team.bar(None, "Mocks", total=settings.n_mocks, initial=done, smoothing=0.02) as bar:
            for _ in _run(simulator, store, missing, team):
                # The ranks keep pace with one another, so the first one's progress stands for all.
                bar.update(min(team.comm.size if team.comm else 1, bar.total - bar.n))
    if team.comm:
        team.comm.Barrier()
    return store


def _run(simulator: Simulator, store: Store, missing: list[int], team: Team) -> Iterator[None]:
    processes = min(team.threads, len(missing))
    if team.comm or processes == 1:
        for index in team.share(missing):
            store.save(index, simulator(index))
            yield
        return
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, context, _start_worker, (simulator, store)) as pool:
        yield from pool.map(_make_mock, missing)


def _start_worker(simulator: Simulator, store: Store) -> None:
    _worker["job"] = simulator, store
    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """Leave no worker waiting for ever if the run is killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _make_mock(index: int) -> None:
    simulator, store = _worker["job"]
    store.save(index, simulator(index))
