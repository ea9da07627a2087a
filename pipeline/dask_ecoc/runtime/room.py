"""Hold each stage's estimated memory against what the workers have."""

from contextlib import suppress
from functools import cache
from math import ceil
from pathlib import Path
from typing import NamedTuple

import psutil

from dask_ecoc.errors import LimitError
from dask_ecoc.runtime.runner import Runner

WORKER_BYTES = 400_000_000  # a worker between tasks: libraries, kernels, and what its allocators keep

_USABLE = 0.95  # of its limit: a worker is restarted beyond this
_CONTAINER_LIMITS = ("memory.max", "memory.high", "memory/memory.limit_in_bytes")  # of cgroups 2 and 1


class Need(NamedTuple):
    """The memory that one task of a stage needs, beyond WORKER_BYTES."""

    size: int
    remedy: str | None = None  # a change of settings that would lower it


def task_room(runner: Runner) -> int:
    """Bytes that one task may take, on the worker that has the least for each of its threads."""
    return _room(*_tightest(runner))


def require_room(runner: Runner, needs: dict[str, Need], subject: str) -> None:
    """Refuse a run of which some stage would not fit. `needs` is by stage, and `subject` describes the data.

    Threads of this process share its memory, so fewer of them run at once if that makes the stage fit.
    """
    limit, threads = _tightest(runner)
    stage, need = max(needs.items(), key=lambda item: item[1].size)
    if need.size <= _room(limit, threads):
        return
    if not runner.client:
        fitting = _room(limit, 1) // max(need.size, 1)
        if fitting < 1:
            raise LimitError(
                f"{subject} need about {_enough(need, 1):g} GB for the {stage} stage, but this machine has "
                f"{limit / 1e9:.2g} GB; use a larger one{f' or {need.remedy}' if need.remedy else ''}"
            )
        runner.note(f"using {fitting} of {threads} threads, since the {stage} stage has memory for no more")
        runner.threads = fitting
        return
    remedies = ["use fewer workers", "raise --memory-limit"]
    if threads > 1:
        remedies.append("give each worker fewer threads")
    if need.remedy:
        remedies.append(need.remedy)
    raise LimitError(
        f"{subject} need workers of about {_enough(need, threads):g} GB for the {stage} stage, "
        f"but a worker has {limit / 1e9:.2g} GB; {', '.join(remedies[:-1])} or {remedies[-1]}"
    )


@cache
def machine_memory() -> int:
    """The bytes that this machine has, or its container. Dask knows them too, but is slow to import."""
    limits = [psutil.virtual_memory().total]
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # there is no such limit
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def _tightest(runner: Runner) -> tuple[int, int]:
    """A worker's limit and threads. Without workers or limits, this machine's memory stands in."""
    if not runner.client:
        return machine_memory(), runner.threads
    from dask_ecoc.runtime.cluster_watch import current_workers  # not at the top: it imports distributed

    workers = current_workers(runner.client, runner.guard).values()
    limits = [(each["memory_limit"] or machine_memory(), each["nthreads"]) for each in workers]
    return min(limits, key=lambda each: _room(*each), default=(machine_memory(), 1))


def _enough(need: Need, threads: int) -> float:
    """The gigabytes, rounded up, of a process in which so many threads have room."""
    return ceil((WORKER_BYTES + threads * need.size) / _USABLE / 1e8) / 10


def _room(limit: int, threads: int) -> int:
    return int(_USABLE * limit - WORKER_BYTES) // threads
