"""Remove work files that a run has done with, while it goes on."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from dask_ecoc.errors import StorageError
from dask_ecoc.runtime.schedule import Schedule
from dask_ecoc.runtime.tasks import Output, files_and_outputs, key_of
from dask_ecoc.storage.files import File
from dask_ecoc.storage.work import discard_files, task_folder


@dataclass(frozen=True)
class _Order:
    spent: list[File | Output]
    after: set[str]  # keys, among them those of the outputs in `spent`


class Discards:
    """A run's orders to remove files. One thread carries them out, so that storage holds up no task."""

    def __init__(self, work: str, schedule: Schedule) -> None:
        self.enabled = True
        self.spared: set[str] = set()  # URLs of files that stay, whatever is ordered
        self._work = work
        self._schedule = schedule
        self._orders: list[_Order] = []
        self._thread = ThreadPoolExecutor(1)

    def order(self, spent: Any, after: Any) -> None:
        """Have the files of `spent` removed once all the tasks in both values have finished."""
        found = list(files_and_outputs(spent))
        awaited = [*found, *files_and_outputs(after)]
        self._place(_Order(found, {key_of(each) for each in awaited if not isinstance(each, File)}))

    def withdraw(self) -> list[_Order]:
        """Give up the orders so far, whose tasks the schedule has finished or dropped, and wait for any removal."""
        orders = self._orders
        self._orders = []
        self.settle()
        return orders

    def repeat(self, orders: list[_Order], after: set[str]) -> None:
        """Place withdrawn orders again, to wait for the tasks `after` too."""
        for order in orders:
            if order.after <= self._schedule.records.keys():
                self._place(_Order(order.spent, order.after | after))

    def settle(self) -> None:
        """Wait for the removals that are due."""
        self._thread.submit(lambda: None).result()

    def close(self) -> None:
        self.enabled = False
        self._thread.shutdown()

    def _place(self, order: _Order) -> None:
        self._orders.append(order)
        self._schedule.when_finished(order.after, partial(self._queue, order))

    def _queue(self, order: _Order) -> None:
        if self.enabled:
            values = [each if isinstance(each, File) else self._schedule.value(each) for each in order.spent]
            self._thread.submit(self._remove, urls_in(values))

    def _remove(self, urls: Iterable[str]) -> None:
        if self.enabled:
            with suppress(StorageError):  # the files only take room, until the work folder is cleared
                discard_files(self._work, [url for url in urls if url not in self.spared and self._is_ours(url)])

    def _is_ours(self, url: str) -> bool:
        """Whether a task of this run wrote a file, and so could write it again."""
        folder = url.rpartition("/")[0]
        key = folder.rpartition("/")[2]
        record = self._schedule.records.get(key)
        return record is not None and folder == task_folder(self._work, record.stage, key)


def urls_in(value: Any) -> set[str]:
    """The URLs of the files anywhere in a value."""
    return {each.url for each in files_and_outputs(value) if isinstance(each, File)}
