"""Makes the mocks that a folder lacks, on local processes or on the ranks of ``mpirun``."""

import logging
from functools import partial

from threadpoolctl import threadpool_limits

from covariance.split.settings import MockRun
from covariance.split.simulator import Simulator
from covariance.split.store import Store, describe
from covariance.split.survey import MockSurvey
from lensplit.processes import on_workers
from measurement.locks import held
from measurement.parallel import SERIAL, Team

log = logging.getLogger("lensplit.covariance")


def make_mocks(settings: MockRun, survey: MockSurvey, team: Team = SERIAL) -> Store:
    """Make and save the missing mocks, and return their folder once all are in it.

    Without MPI, ``team.threads`` is the number of processes. With it, each rank is one process,
    and all must see the same folder.
    """
    with held(settings.mock_folder, team):
        store = Store(settings.mock_folder, describe(settings, survey), len(survey.vector.rows))
        _fill(store, settings, survey, team)
    return store


def _fill(store: Store, settings: MockRun, survey: MockSurvey, team: Team) -> None:
    # One thread keeps the order of every sum, and so each mock, the same however it is run.
    with threadpool_limits(1):
        missing, simulator = [], None
        if team.leads and (missing := store.missing(settings.n_mocks)):
            store.record_settings()
            log.info("Preparing %d of %d mocks in %s", len(missing), settings.n_mocks, store.folder)
            simulator = Simulator(survey, settings.params, settings.seed, settings.nside_lines)
        missing, simulator = team.from_leader((missing, simulator))
        if simulator is None:
            return
        done = settings.n_mocks - len(missing)
        processes = 1 if team.comm else min(team.threads, len(missing))
        with (
            on_workers(partial(_make_mock, simulator, store), processes) as make,
            team.bar(None, "Mocks", total=settings.n_mocks, initial=done, smoothing=0.02) as bar,
        ):
            for _ in make(team.share(missing)):
                # The ranks keep pace with one another, so the first one's progress stands for all.
                bar.update(min(team.comm.size if team.comm else 1, bar.total - bar.n))
    if team.comm:
        team.comm.Barrier()


def _make_mock(simulator: Simulator, store: Store, index: int) -> None:
    store.save(index, simulator(index))
