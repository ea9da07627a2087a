"""Start a local cluster, or connect to an existing one."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import dask
from dask.system import CPU_COUNT
from dask.utils import parse_bytes
from distributed import Client, LocalCluster

from dask_ecoc.errors import EcocError, InputError
from dask_ecoc.graph.runner import Runner
from dask_ecoc.settings import ClusterSettings

_LOOPBACK = "127.0.0.1"
_LOCAL_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.worker-saturation": 1.0,
    # Results are tiny, so there is nothing to spill, and a paused worker would never resume.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
}


@contextmanager
def cluster_runner(settings: ClusterSettings, work: str) -> Iterator[Runner]:
    with ExitStack() as stack:
        if settings.scheduler:
            client = stack.enter_context(_connect(settings.scheduler))
        else:
            stack.enter_context(dask.config.set(_LOCAL_CONFIG))
            client = stack.enter_context(Client(stack.enter_context(_local_cluster(settings)), set_as_default=False))
        yield Runner(work, client)


def _connect(address: str) -> Client:
    try:
        return Client(address, set_as_default=False)
    except ValueError as error:
        raise InputError(f"scheduler {address!r}: {error}") from error
    except OSError as error:
        raise EcocError(f"cannot reach the scheduler at {address}: {error}") from error


def _local_cluster(settings: ClusterSettings) -> LocalCluster:
    try:
        memory_limit = parse_bytes(settings.memory_limit) if settings.memory_limit else "auto"
    except ValueError:
        raise InputError(f"memory_limit must be a size such as 4GB, not {settings.memory_limit!r}") from None
    return LocalCluster(
        n_workers=settings.workers or CPU_COUNT,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host=_LOOPBACK,
        dashboard_address=f"{_LOOPBACK}:0",
        worker_dashboard_address=f"{_LOOPBACK}:0",
        silence_logs=logging.ERROR,
    )
