"""A cluster of worker processes on this machine, which listens on loopback only."""

import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any

import dask
import psutil
from dask.utils import parse_bytes
from distributed import LocalCluster, Nanny
from distributed.core import Status

from dask_ecoc.errors import EcocError, InputError
from dask_ecoc.kernels.cores import default_workers
from dask_ecoc.runtime import launch
from dask_ecoc.settings.job import ClusterSettings

_LOOPBACK = "127.0.0.1"
_LEAST_MEMORY = 100_000_000  # Python and the libraries alone take more
_START_SECONDS = 300
_MOST_FRUITLESS_STARTS = 6  # of each worker; a task that kills its workers is named sooner, after four
_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",  # these two only watch, and take the tasks' cores for it
    "distributed.admin.system-monitor.interval": "5s",
    # Tasks that the scheduler queues would wait behind all others, whatever their priority. An idle worker soon steals.
    "distributed.scheduler.worker-saturation": float("inf"),
    "distributed.scheduler.work-stealing-interval": "100ms",
    # Results are tiny, so there is nothing to spill, and a paused worker would never resume.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
}


@contextmanager
def local_cluster(settings: ClusterSettings) -> Iterator[LocalCluster]:
    """Give a running cluster. It starts on another thread, because Dask cannot close one whose start was cut short."""
    workers = settings.workers or default_workers()
    memory_limit = _memory_limit(settings.memory_limit)
    method = {"distributed.worker.multiprocessing-method": launch.start_method}
    with dask.config.set(_CONFIG | method), ThreadPoolExecutor(1, initializer=launch.shield_workers) as thread:
        starting = thread.submit(_start, workers, memory_limit)
        try:
            yield starting.result()
        finally:
            if not starting.exception():  # after Ctrl-C, this waits for the start
                starting.result().close()


def _start(workers: int, memory_limit: int | str) -> LocalCluster:
    try:
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory_limit,
            worker_class=_BriskNanny,
            death_timeout=_START_SECONDS,
            host=_LOOPBACK,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": _wants_dashboard(), "dashboard_address": f"{_LOOPBACK}:0"},
            silence_logs=logging.ERROR if os.environ.get("ECOC_DEBUG") else logging.CRITICAL,
        )
    except TimeoutError as error:
        raise EcocError(f"the local workers did not start in {_START_SECONDS} s") from error
    except RuntimeError as error:
        raise EcocError(f"cannot start the local workers: {_first_cause(error)}") from error


def _wants_dashboard() -> bool:
    return os.environ.get("ECOC_DASHBOARD") != "0" and find_spec("bokeh") is not None


class RestartWatch:
    """A guard that ends a run whose workers die again and again while no task finishes.

    Dask blames only tasks for deaths, and so restarts for ever a worker that dies before it is given one.
    """

    def __init__(self, cluster: LocalCluster, finished: Callable[[], int]) -> None:
        self._nannies = list(cluster.workers.values())
        self._finished = finished
        self._finished_before = 0
        self._starts_before = 0

    def __call__(self) -> None:
        starts = sum(nanny.starts for nanny in self._nannies)
        if self._finished() != self._finished_before:
            self._finished_before = self._finished()
            self._starts_before = starts
        fruitless = starts - self._starts_before > _MOST_FRUITLESS_STARTS * len(self._nannies)
        if fruitless or all(nanny.status in (Status.closed, Status.failed) for nanny in self._nannies):
            limit = self._nannies[0].memory_manager.memory_limit
            within = f" within {limit / 1e9:.2g} GB each" if limit else ""
            raise EcocError(
                f"the local workers keep dying{within}, most likely for lack of memory; "
                "raise --memory-limit, or use fewer workers"
            )


class _BriskNanny(Nanny):
    """Ends its worker at once, without waiting for a task. All that a worker has finished is in files."""

    starts = 0

    async def instantiate(self) -> Status:
        if self.starts and self.status != Status.running:  # older Dask would repeat a failed first start for ever
            return Status.failed
        self.starts += 1
        return await super().instantiate()

    async def kill(self, *args: Any, **kwargs: Any) -> None:
        if self.process and self.process.status == Status.starting:
            await self.process.running.wait()  # as Dask would, before it asked the worker to close
        if self.status == Status.closing and self.process and self.process.status == Status.running and self.pid:
            _kill_with_children(self.pid)
        await super().kill(*args, **kwargs)


def _kill_with_children(pid: int) -> None:
    """Kill a worker, and what it has started, such as Vowpal Wabbit. Any of them may just have ended by itself."""
    with suppress(psutil.NoSuchProcess):
        worker = psutil.Process(pid)
        for process in [worker, *worker.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _memory_limit(given: str | None) -> int | str:
    """What Dask takes for a worker's limit. To Dask, 0 is none."""
    if not given:
        return "auto"
    try:
        size = parse_bytes(given)
    except (ValueError, OverflowError):
        raise InputError(f"memory_limit must be a size such as 4GB, not {given!r}") from None
    if size < _LEAST_MEMORY and given != "0":
        raise InputError(f"no worker can start within a memory_limit of {given!r}; give a size such as 4GB")
    return size


def _first_cause(error: BaseException) -> BaseException:
    return _first_cause(error.__cause__) if error.__cause__ else error
