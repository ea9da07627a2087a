"""Add up tasks' results in a tree, and remove each from the work folder once it has been added."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.storage.work import Work

_Result = TypeVar("_Result")


def merged(
    runner: Runner, merge: Callable[[Work, list[_Result]], _Result], outputs: Iterable[Pending[_Result]], fan_in: int
) -> list[Pending[_Result]]:
    """Merge results in a fixed tree, until at most `fan_in` are left.

    Tasks run in the order of their submission. If `outputs` submits them as it goes, each merge therefore comes before
    the later tasks, and few results are stored at a time.
    """
    levels: list[list[Pending[_Result]]] = []

    def merge_level(level: int) -> Pending[_Result]:
        total = runner.submit(merge, levels[level]).output
        runner.discard(levels[level], after=total)
        levels[level] = []
        return total

    def add(output: Pending[_Result], level: int) -> None:
        if level == len(levels):
            levels.append([])
        if len(levels[level]) == fan_in:
            add(merge_level(level), level + 1)
        levels[level].append(output)

    for output in outputs:
        add(output, 0)
    lowest = 0
    while sum(map(len, levels)) > fan_in:
        add(merge_level(lowest), lowest + 1)
        lowest += 1
    return [output for level in reversed(levels) for output in level]
