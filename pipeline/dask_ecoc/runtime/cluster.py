"""Start a local cluster, or connect to an existing one, and give a runner on it."""

import logging
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

import dask
from dask.system import CPU_COUNT
from dask.utils import parse_bytes
from distributed import Client, KilledWorker, LocalCluster, Nanny, get_worker
from distributed.comm import CommClosedError
from distributed.core import Status

from dask_ecoc.errors import EcocError, InputError
from dask_ecoc.runtime import launch
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.work_folders import passing_folder
from dask_ecoc.runtime.worker_checks import WorkerChecks
from dask_ecoc.settings.job import ClusterSettings

_LOOPBACK = "127.0.0.1"
_DASK_LOGGERS = ("distributed", "distributed.client", "tornado", "tornado.application")
_LOCAL_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.worker-saturation": 1.0,
    # Results are tiny, so there is nothing to spill, and a paused worker would never resume.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
}


@contextmanager
def cluster_runner(
    settings: ClusterSettings, work: str, reads: Sequence[str] = (), writes: Sequence[str] = ()
) -> Iterator[Runner]:
    """Give a runner on a cluster. An existing one must reach `work`, the files `reads` and the folders `writes`."""
    with ExitStack() as stack:
        stack.enter_context(_quiet())
        if settings.scheduler:
            client = stack.enter_context(_connect(settings.scheduler))
        else:
            method = {"distributed.worker.multiprocessing-method": launch.start_method}
            stack.enter_context(dask.config.set(_LOCAL_CONFIG | method))
            client = stack.enter_context(Client(stack.enter_context(_local_cluster(settings)), set_as_default=False))
        stack.enter_context(_explaining(client))
        runner = Runner(work, client)
        if settings.scheduler:
            _check_workers(runner, client, reads, writes)
        yield runner


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence Dask, which logs a traceback for each broken connection. What matters reaches the user as one error."""
    with ExitStack() as stack:
        for name in () if os.environ.get("ECOC_DEBUG") else _DASK_LOGGERS:
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield


@contextmanager
def _explaining(client: Client) -> Iterator[None]:
    address = client.scheduler.address
    try:
        yield
    except KilledWorker as error:
        raise EcocError(
            f"workers died {error.allowed_failures + 1} times in the {str(error.task).rpartition('-')[0]} stage, "
            "most likely for lack of memory; give each more, or use fewer of them"
        ) from error
    except Exception as error:
        lost = client.status != "running" or isinstance(error, CancelledError | CommClosedError)
        if isinstance(error, EcocError) or not lost:
            raise
        raise EcocError(f"lost the scheduler at {address}; run the same command again to resume") from error


def _connect(address: str) -> Client:
    try:
        return Client(address, set_as_default=False)
    except (ValueError, TypeError, RuntimeError) as error:  # the last two: the address and Dask's TLS settings disagree
        raise InputError(f"scheduler {address!r}: {error}") from error
    except OSError as error:
        raise EcocError(f"cannot reach the scheduler at {address}: {error.__cause__ or error}") from error


class _BriskNanny(Nanny):
    """Ends its worker at once, without waiting for a task. All that a worker has finished is in files."""

    async def kill(self, *args: Any, **kwargs: Any) -> None:
        if self.status == Status.closing and self.process and self.process.status == Status.running:
            with suppress(ValueError):  # it has just ended by itself
                await self.process.process.kill()  # type: ignore[union-attr]
        await super().kill(*args, **kwargs)


def _local_cluster(settings: ClusterSettings) -> LocalCluster:
    try:
        memory_limit = parse_bytes(settings.memory_limit) if settings.memory_limit else "auto"
    except ValueError:
        raise InputError(f"memory_limit must be a size such as 4GB, not {settings.memory_limit!r}") from None
    return LocalCluster(
        n_workers=settings.workers or CPU_COUNT,
        threads_per_worker=1,
        memory_limit=memory_limit,
        worker_class=_BriskNanny,
        host=_LOOPBACK,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
        silence_logs=logging.ERROR if os.environ.get("ECOC_DEBUG") else logging.CRITICAL,
    )


@contextmanager
def current_runner(work: str | os.PathLike[str] | None, threads: int) -> Iterator[Runner]:
    """A runner on the current Dask client, or else on threads of this process. Its files are removed afterwards."""
    client = _current_client()
    with passing_folder(work) as url, closing(Runner(url, client, threads=threads)) as runner:
        if client:
            _check_workers(runner, client, reads=[], writes=[])
        yield runner


def _current_client() -> Client | None:
    with suppress(ValueError):
        get_worker()
        return None  # as in a parallel grid search: tasks that waited for tasks could fill every worker
    with suppress(ValueError):
        return Client.current()
    return None


def _check_workers(runner: Runner, client: Client, reads: Sequence[str], writes: Sequence[str]) -> None:
    """Check the workers of someone else's cluster now, and again while the runner waits."""
    checks = WorkerChecks(client, reads, [runner.work, *writes], runner.note)
    checks()
    runner.guards.append(checks)
