"""Hold each stage's estimated memory against what the workers have."""

from math import ceil
from typing import NamedTuple

from distributed.system import MEMORY_LIMIT

from dask_ecoc.errors import NotEnoughMemoryError
from dask_ecoc.runtime.cluster_watch import current_workers
from dask_ecoc.runtime.runner import Runner

WORKER_BYTES = 400_000_000  # a worker between tasks: libraries, kernels, and what its allocators keep

_USABLE = 0.95  # of its limit: a worker is restarted beyond this


class Need(NamedTuple):
    """The memory that one task of a stage needs, beyond WORKER_BYTES."""

    size: int
    remedy: str | None = None  # a change of settings that would lower it


def task_room(runner: Runner) -> int:
    """Bytes that one task may take, on the worker that has the least for each of its threads."""
    return _room(*_tightest(runner))


def require_room(runner: Runner, needs: dict[str, Need], subject: str) -> None:
    """Refuse a run of which some stage would not fit. `needs` is by stage, and `subject` describes the data."""
    limit, threads = _tightest(runner)
    stage, need = max(needs.items(), key=lambda item: item[1].size)
    if need.size <= _room(limit, threads):
        return
    enough = ceil((WORKER_BYTES + threads * need.size) / _USABLE / 1e8) / 10
    remedies = ["use fewer workers", "raise --memory-limit"]
    if threads > 1:
        remedies.append("give each worker fewer threads")
    if need.remedy:
        remedies.append(need.remedy)
    raise NotEnoughMemoryError(
        f"{subject} need workers of about {enough:g} GB for the {stage} stage, but a worker has {limit / 1e9:.2g} GB; "
        f"{', '.join(remedies[:-1])} or {remedies[-1]}"
    )


def _tightest(runner: Runner) -> tuple[int, int]:
    """A worker's limit and threads. Without workers or limits, this machine's memory stands in."""
    workers = current_workers(runner.client, runner.guard).values() if runner.client else []
    limits = [(each["memory_limit"] or MEMORY_LIMIT, each["nthreads"]) for each in workers]
    return min(limits, key=lambda each: _room(*each), default=(MEMORY_LIMIT, 1))


def _room(limit: int, threads: int) -> int:
    return int(_USABLE * limit - WORKER_BYTES) // threads
