"""Start a local cluster, or connect to an existing one, and give a runner on it."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager, suppress

from dask.utils import key_split
from distributed import Client, KilledWorker, get_worker
from distributed.comm import CommClosedError

from dask_ecoc.errors import EcocError, InputError
from dask_ecoc.runtime.cluster_watch import ClusterWatch, lost_scheduler
from dask_ecoc.runtime.local_cluster import RestartWatch, local_cluster
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.schedulers import local_scheduler
from dask_ecoc.runtime.worker_checks import WorkerChecks
from dask_ecoc.settings.job import ClusterSettings
from dask_ecoc.storage.temporary import temporary_folder

_DASK_LOGGERS = ("distributed", "distributed.client", "tornado", "tornado.application")
_CLOSE_SECONDS = 10


@contextmanager
def cluster_runner(
    settings: ClusterSettings, work: str, reads: Sequence[str] = (), writes: Sequence[str] = ()
) -> Iterator[Runner]:
    """Give a runner on a cluster. An existing one must reach `work`, the files `reads` and the folders `writes`."""
    with _quiet():
        if settings.scheduler:
            with _connected(settings.scheduler) as client, _explaining(client), closing(Runner(work, client)) as runner:
                _watch_outside_cluster(runner, client, reads, writes, runner.note)
                yield runner
        else:
            with _local_runner(settings, work) as runner:
                yield runner


@contextmanager
def _local_runner(settings: ClusterSettings, work: str) -> Iterator[Runner]:
    with local_cluster(settings) as cluster, Client(cluster, set_as_default=False) as client, _explaining(client):
        runner = Runner(work, client)
        runner.guards.append(RestartWatch(cluster, lambda: runner.finished))
        yield runner  # its tasks end with the workers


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
        stage = key_split(error.task).partition("-")[0]
        raise EcocError(
            f"workers died {error.allowed_failures + 1} times in the {stage} stage, "
            "most likely for lack of memory; give each more, or use fewer of them"
        ) from error
    except Exception as error:
        lost = client.status != "running" or isinstance(error, CancelledError | CommClosedError)
        if isinstance(error, EcocError) or not lost:
            raise
        raise lost_scheduler(address) from error


@contextmanager
def _connected(address: str) -> Iterator[Client]:
    try:
        client = Client(address, set_as_default=False)
    except (ValueError, TypeError, RuntimeError) as error:  # the last two: the address and Dask's TLS settings disagree
        raise InputError(f"scheduler {address!r}: {error}") from error
    except OSError as error:
        raise EcocError(f"cannot reach the scheduler at {address}: {error.__cause__ or error}") from error
    try:
        yield client
    finally:
        with suppress(TimeoutError):  # a scheduler that does not answer must not hide why the run ended
            client.close(_CLOSE_SECONDS)


@contextmanager
def current_runner(work: str | os.PathLike[str] | None, threads: int) -> Iterator[Runner]:
    """A `program_runner` whose files are removed afterwards."""
    with temporary_folder(work) as url, program_runner(url, threads) as runner:
        yield runner


@contextmanager
def program_runner(work: str, threads: int, reads: Sequence[str] = ()) -> Iterator[Runner]:
    """A runner on the current Dask client, or else on threads of this process."""
    client = _current_client()
    with ExitStack() as stack:
        runner = stack.enter_context(closing(Runner(work, client, threads=threads)))
        if client:
            stack.enter_context(_explaining(client))
            _watch_outside_cluster(runner, client, reads, writes=[], note=warnings.warn)
        yield runner


def _current_client() -> Client | None:
    if local_scheduler():
        return None
    with suppress(ValueError):
        get_worker()
        return None  # as in a parallel grid search: tasks that waited for tasks could fill every worker
    with suppress(ValueError):
        return Client.current()
    return None


def _watch_outside_cluster(
    runner: Runner, client: Client, reads: Sequence[str], writes: Sequence[str], note: Callable[[str], None]
) -> None:
    """Look at someone else's cluster and check its workers: now, and again while the runner waits."""
    checks = WorkerChecks(client, reads, [runner.work, *writes])
    watch = ClusterWatch(client, note, lambda: runner.finished, checks)
    watch()
    runner.guards.append(watch)
