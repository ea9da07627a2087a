"""Submit tasks to a Dask cluster, or to threads of this process, and account for them."""

import concurrent.futures
import pickle
import socket
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from dask_ecoc import __version__
from dask_ecoc.errors import DamagedFileError, EcocError, StorageError
from dask_ecoc.storage.failures import is_storage_failure
from dask_ecoc.storage.files import absolute
from dask_ecoc.storage.secrets import redacted
from dask_ecoc.storage.work import Work, forget, task_key

RETRY_SECONDS = (1, 3)  # pauses before a task that storage failed is tried again
_REPAIRS_A_FILE = 2

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Task:
    """Stands for a task's result, or with `task[i]` and `task.field(name)` for a piece of it."""

    key: str
    path: tuple[int | str, ...] = ()

    def __getitem__(self, index: int) -> "Task":
        return Task(self.key, (*self.path, index))

    def field(self, name: str) -> "Task":
        return Task(self.key, (*self.path, name))

    __iter__ = None  # the length is not known yet


@dataclass
class Outcome:
    value: Any = None
    error: EcocError | None = None  # returned, not raised, so that workers log no traceback for bad input
    seconds: float = 0.0
    reused: bool = False


@dataclass
class Record:
    """One submitted task."""

    stage: str
    needs: list[str]  # keys of the tasks whose results are its arguments
    awaited: int  # it was submitted after this many of `Runner.awaited` had been waited for
    future: Any = field(repr=False)
    outcome: Outcome | None = None


def _replace_tasks(value: Any, replace: Callable[[Task], Any]) -> Any:
    if isinstance(value, Task):
        return replace(value)
    if type(value) in (list, tuple):
        return type(value)(_replace_tasks(item, replace) for item in value)
    if isinstance(value, dict):
        return {key: _replace_tasks(item, replace) for key, item in value.items()}
    return value


def _keys_in(value: Any) -> list[str]:
    keys: dict[str, None] = {}
    _replace_tasks(value, lambda task: keys.setdefault(task.key))
    return list(keys)


def _resolve(value: Any, results: dict[str, Any]) -> Any:
    def piece(task: Task) -> Any:
        result = results[task.key]
        for step in task.path:
            result = result[step] if isinstance(step, int) else getattr(result, step)
        return result

    return _replace_tasks(value, piece)


def _execute(release: str, call: bytes, *needed: Outcome) -> Outcome:
    """Run one task. The call comes pickled, so that Dask does not search its arguments for keys."""
    if release != __version__:  # a worker that joined after the checks
        return Outcome(
            error=EcocError(f"a worker on {socket.gethostname()} has dask-ecoc {__version__}, not {release}")
        )
    for outcome in needed:
        if outcome.error:
            return outcome
    url, function, args = pickle.loads(call)
    args = _resolve(args, {key: outcome.value for key, outcome in zip(_keys_in(args), needed)})
    pauses = list(RETRY_SECONDS)
    while True:
        start = time.perf_counter()
        try:
            value, reused = Work(url).run(function, args)
            return Outcome(value, seconds=time.perf_counter() - start, reused=reused)
        except MemoryError:
            return Outcome(error=EcocError(f"the {function.stage} stage ran out of memory; give the workers more"))
        except EcocError as error:
            failure = error
        except Exception as error:
            if not is_storage_failure(error):
                raise
            failure = StorageError(f"storage failed in the {function.stage} stage: {error}")
        if type(failure) is not StorageError or not pauses:
            return Outcome(error=failure)
        time.sleep(pauses.pop(0))


class Runner:
    """A task starts as soon as the tasks among its arguments have finished, and is skipped if it has a marker."""

    def __init__(self, work: str, client: Any = None, *, threads: int = 1) -> None:
        self.work, self.client = absolute(work), client
        self.records: dict[str, Record] = {}
        self.awaited: list[str] = []
        self.notes: list[str] = []  # warnings and remarks for the user
        self.guards: list[Callable[[], None]] = []  # called about every second of waiting; each may raise
        self._threads = None if client else concurrent.futures.ThreadPoolExecutor(threads)
        self._changed = threading.Condition()
        self._failure: BaseException | None = None
        self._attempt = uuid.uuid4().hex[:8]  # keeps Dask from answering with a result that it remembers

    def submit(self, function: Any, *args: Any) -> Task:
        """Schedule `function(work, *args)`, a `@stage`. Tasks in the arguments become their results."""
        key = task_key(self.work, function, args)
        if key not in self.records:
            needs = _keys_in(args)
            call = pickle.dumps((f"{self.work}/{function.stage}/{key}", function, args))
            futures = [self.records[need].future for need in needs]
            if self._threads:  # first in, first out, so a task only ever waits for one that has started
                future = self._threads.submit(lambda: _execute(__version__, call, *(each.result() for each in futures)))
            else:
                name = f"{function.stage}-{key}{self._attempt}"
                future = self.client.submit(
                    _execute, __version__, call, *futures, key=name, priority=-len(self.records)
                )
            record = self.records[key] = Record(function.stage, needs, len(self.awaited), future)
            future.add_done_callback(lambda _: self._finish(key, record))
        return Task(key)

    def result(self, value: Any) -> Any:
        """Wait, and give `value` with results in place of its tasks. Fails as soon as any task at all has failed."""
        records = {key: self.records[key] for key in _keys_in(value)}
        for record in records.values():
            while not self._await(record):
                pass
        if self._failure:
            raise self._failure
        self.awaited += records
        return _resolve(value, {key: record.outcome.value for key, record in records.items() if record.outcome})

    def reduce(self, merge: Any, tasks: Sequence[Any], *args: Any, fan_in: int = 16) -> list[Any]:
        """Apply `merge(work, some results, *args)` in a fixed tree, until at most `fan_in` results are left."""
        while len(tasks) > fan_in:
            tasks = [self.submit(merge, list(tasks[i : i + fan_in]), *args) for i in range(0, len(tasks), fan_in)]
        return list(tasks)

    def repairing(self, pipeline: Callable[[], _Result]) -> _Result:
        """Run a pipeline. When a work file proves damaged, redo the task that wrote it and go on."""
        repairs: Counter[str] = Counter()
        while True:
            try:
                return pipeline()
            except DamagedFileError as error:
                repairs[error.url] += 1
                if not error.url.startswith(f"{self.work}/") or repairs[error.url] > _REPAIRS_A_FILE:
                    raise
                self.note(f"{error}; making it again")
                self._abandon()
                forget(error.url)

    def drop_unfinished(self) -> None:
        """Go on in another way after a failure."""
        with self._changed:
            finished = {key: record for key, record in self.records.items() if record.outcome}
            dropped = [record for key, record in self.records.items() if key not in finished]
            self.records, self._failure = finished, None
        for record in dropped:
            record.future.cancel()
        self._attempt = uuid.uuid4().hex[:8]

    def note(self, text: str) -> None:
        if (text := redacted(text)) not in self.notes:
            self.notes.append(text)

    def stages(self) -> dict[str, dict[str, float]]:
        """For each stage so far: its tasks, how many have finished or were reused, and the seconds spent in them."""
        stages: dict[str, dict[str, float]] = {}
        for record in list(self.records.values()):
            counts = stages.setdefault(record.stage, {"tasks": 0, "finished": 0, "reused": 0, "seconds": 0.0})
            counts["tasks"] += 1
            if record.outcome:
                counts["finished"] += 1
                counts["reused"] += record.outcome.reused
                counts["seconds"] += record.outcome.seconds
        return stages

    def close(self) -> None:
        if self._threads:
            self._threads.shutdown(cancel_futures=True)

    def _abandon(self) -> None:
        self.drop_unfinished()
        self.records, self.awaited = {}, []

    def _await(self, record: Record) -> bool:
        for guard in self.guards:
            guard()
        with self._changed:
            return bool(self._changed.wait_for(lambda: self._failure or record.outcome, 1))

    def _finish(self, key: str, record: Record) -> None:
        outcome, failure = None, None
        try:
            outcome = record.future.result()
            failure = outcome.error
        except BaseException as error:  # handed to the thread that waits in `result`
            failure = error
        with self._changed:
            if self.records.get(key) is record:
                record.outcome, self._failure = None if failure else outcome, self._failure or failure
            self._changed.notify_all()
