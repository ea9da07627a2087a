"""Keep the tasks of a run that has ended from starting or writing, in the process that runs them.

Dask can neither interrupt a task nor say when a cancelled one has ended, and a late write would bring back a work
folder that has just been removed.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from dask_ecoc.errors import EcocError
from dask_ecoc.storage.files import Bytes
from dask_ecoc.storage.work import Work

_Result = TypeVar("_Result")

_stopped: set[str] = set()
_running: list[str] = []  # the run of each task that is under way


def stop(run: str) -> int:
    """Stop a run in this process, and count its tasks that are still under way."""
    _stopped.add(run)
    return _running.count(run)


def unless_stopped(run: str, url: str, task: Callable[..., _Result], *args: Any) -> _Result:
    """Call `task(work, *args)` with its place at `url`. Once the run is stopped, it fails at its next write."""
    _running.append(run)  # before the check, so that `stop` either counts this task or prevents it
    try:
        _check(run)
        return task(_StoppableWork(url, run), *args)
    finally:
        _running.remove(run)


class _StoppableWork(Work):
    def __init__(self, url: str, run: str) -> None:
        super().__init__(url)
        self._run = run

    def _write(self, url: str, *chunks: Bytes) -> None:
        _check(self._run)
        super()._write(url, *chunks)


def _check(run: str) -> None:
    if run in _stopped:
        raise EcocError("the run that this task belongs to has ended")
