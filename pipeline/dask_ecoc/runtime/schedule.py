"""Start each submitted task once those that it needs have finished, and keep what it gave.

A pool is given only tasks that are ready, with just the pieces of results that they take. So no thread waits for
another, workers pass nothing between them, and a worker's death costs only the tasks that it was running.
"""

import pickle
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from dask_ecoc.runtime.execution import Outcome, execute
from dask_ecoc.runtime.pools import Call, Pool
from dask_ecoc.runtime.tasks import Output, piece_of
from dask_ecoc.version import __version__


@dataclass(eq=False)
class Record:
    """One submitted task."""

    stage: str
    needs: list[str]  # keys of the tasks whose results are its arguments
    awaited: int  # it was submitted after this many of `Runner.awaited` had been waited for
    call: bytes = field(repr=False)  # for `execute`
    outputs: list[Output] = field(repr=False)  # those among its arguments, in order
    outcome: Outcome | None = None


@dataclass
class _Waiter:
    unfinished: int
    action: Callable[[], None]


class Schedule:
    """The tasks of one run. Of those that are ready, the earliest goes first."""

    def __init__(self, pool: Pool) -> None:
        self.records: dict[str, Record] = {}
        self.finished = 0  # tasks so far, in all attempts
        self.failure: BaseException | None = None
        self._pool = pool
        self._changed = threading.Condition()
        self._waiters: dict[str, list[_Waiter]] = defaultdict(list)  # by the key of an unfinished task
        self._ranks = count()
        self._attempt = uuid.uuid4().hex[:8]  # keeps Dask from answering with a result that it remembers

    def add(self, key: str, record: Record) -> None:
        with self._changed:
            self.records[key] = record
            self.when_finished(record.needs, partial(self._start, key, next(self._ranks)))

    def when_finished(self, keys: Iterable[str], action: Callable[[], None]) -> None:
        """Call `action` once these tasks have all succeeded: now, or on another thread. It must be quick."""
        with self._changed:
            unfinished = [key for key in keys if not self.records[key].outcome]
            waiter = _Waiter(len(unfinished), action)
            for key in unfinished:
                self._waiters[key].append(waiter)
            if not unfinished:
                action()

    def wait(self, keys: Iterable[str], guard: Callable[[], None]) -> None:
        """Wait for tasks, and call `guard` about every second. Fails as soon as any task at all has failed."""
        done = threading.Event()
        self.when_finished(keys, partial(self._wake, done))
        while True:
            guard()
            with self._changed:
                if self._changed.wait_for(lambda: self.failure or done.is_set(), 1):
                    break
        if self.failure:
            raise self.failure

    def value(self, output: Output) -> Any:
        """What an output of a finished task stands for."""
        return piece_of(output, self._result)

    def drop_unfinished(self) -> dict[str, Record]:
        """Forget the failure, the unfinished tasks, and all that waits for them. Give the records as they were."""
        with self._changed:
            before = self.records
            self.records = {key: record for key, record in before.items() if record.outcome}
            self.failure = None
            self._waiters.clear()
            self._attempt = uuid.uuid4().hex[:8]
            self._pool.drop()
        return before

    def _result(self, key: str) -> Any:
        outcome = self.records[key].outcome
        assert outcome, "the task has not finished"
        return outcome.value

    def _wake(self, done: threading.Event) -> None:
        done.set()
        self._changed.notify_all()

    def _start(self, key: str, rank: int) -> None:
        record = self.records[key]
        values = pickle.dumps([self.value(output) for output in record.outputs])
        name = f"{record.stage}-{key}{self._attempt}"
        done = partial(self._finish, key, self._attempt)
        self._pool.start(Call(rank, name, execute, (__version__, record.call, values), done))

    def _finish(self, key: str, attempt: str, result: Callable[[], Outcome]) -> None:
        try:
            outcome = result()
            if outcome.error:
                raise outcome.error
            with self._changed:
                if attempt == self._attempt:
                    self._succeed(key, outcome)
        except BaseException as error:  # handed to the thread that waits
            with self._changed:
                if attempt == self._attempt:
                    self.failure = self.failure or error
                    self._changed.notify_all()

    def _succeed(self, key: str, outcome: Outcome) -> None:
        self.records[key].outcome = outcome
        self.finished += 1
        for waiter in self._waiters.pop(key, []):
            waiter.unfinished -= 1
            if not waiter.unfinished:
                waiter.action()
