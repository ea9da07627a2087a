"""What a command does before it imports the pipeline.

Local workers are ready sooner if one process imports the pipeline while the client does, and they fork from it.
This module must stay quick to import.
"""

import atexit
import multiprocessing
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil

from dask_ecoc.settings.job import ClusterSettings

_THREAD_COUNTS = {"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"}  # read once, when a library loads

start_method = "spawn"


@contextmanager
def single_threaded_libraries() -> Iterator[None]:
    """Have BLAS and Arrow use one thread if they load in this block, unless the user has set a count.

    Tasks fill the cores already, and a sum that BLAS splits between threads may round differently.
    """
    with ExitStack() as stack:
        for name in _THREAD_COUNTS - os.environ.keys():
            os.environ[name] = "1"
            stack.callback(os.environ.pop, name, None)
        yield


def prepare_workers(cluster: ClusterSettings) -> None:
    """Start the fork server from which local workers will come.

    For the command line only, since the fork server is the whole process's and keeps its first environment.
    """
    global start_method
    if cluster.scheduler or start_method == "forkserver" or "forkserver" not in multiprocessing.get_all_start_methods():
        return
    from multiprocessing import forkserver, resource_tracker

    resource_tracker.ensure_running()
    forkserver.set_forkserver_preload(["dask_ecoc.runtime.preload"])
    others = set(psutil.Process().children())
    with single_threaded_libraries(), ExitStack() as stack:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})  # inherited: Ctrl-C is the client's to handle
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        forkserver.ensure_running()
        for server in set(psutil.Process().children()) - others:
            atexit.register(_end, server)
    start_method = "forkserver"


def shield_workers() -> None:
    """Keep Ctrl-C from the processes that this thread starts. It is the client's to handle."""
    if hasattr(signal, "pthread_sigmask"):
        from multiprocessing import resource_tracker

        resource_tracker.ensure_running()  # first, since its start lifts the mask
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})


def _end(server: psutil.Process) -> None:
    """Left alone, it would outlive this process by the time it takes to finish importing, or to unload."""
    with suppress(psutil.NoSuchProcess):
        server.kill()
        server.wait()
