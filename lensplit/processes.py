"""Local worker processes, which never outlive the run that started them."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

_job: list[Callable[[Any], Any]] = []


@contextmanager
def on_workers(function: Callable[[Any], Any], count: int) -> Iterator[Any]:
    """Yield a map of ``function`` over tasks, in order, on ``count`` processes of one thread each.

    Each worker starts afresh, since a fork of a process with threads can deadlock, and is sent
    ``function`` once.
    """
    if count <= 1:
        yield partial(map, function)
        return
    with ProcessPoolExecutor(
        count, multiprocessing.get_context("spawn"), _start, (function,)
    ) as pool:
        try:
            yield partial(pool.map, _work, buffersize=4 * count)
        except BrokenExecutor as error:
            raise ChildProcessError(
                "A worker process was killed, perhaps for lack of memory. Finished work is kept; "
                "resume with fewer processes."
            ) from error
        except BaseException:
            pool.terminate_workers()  # or Ctrl-C would wait for the tasks in hand
            raise


def _start(function: Callable[[Any], Any]) -> None:
    _job.append(function)
    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _work(task: Any) -> Any:
    return _job[0](task)
