"""Hold each stage's estimated memory against what the workers have."""

from distributed.system import MEMORY_LIMIT

from dask_ecoc.graph.runner import Runner
from dask_ecoc.sizing import WORKER_BYTES

_USABLE = 0.95  # of its limit: a worker is restarted beyond this


def task_room(runner: Runner) -> int:
    """Bytes that one task may take, on the worker that has the least for each of its threads."""
    workers = runner.client.scheduler_info(n_workers=-1)["workers"].values() if runner.client else []
    limits = [(each["memory_limit"] or MEMORY_LIMIT, each["nthreads"]) for each in workers] or [(MEMORY_LIMIT, 1)]
    return min(int(_USABLE * limit - WORKER_BYTES) // threads for limit, threads in limits)
