"""Submit tasks to a Dask cluster, or to threads of this process, and account for them."""

import inspect
import pickle
import socket
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, overload

from dask_ecoc.errors import DamagedFileError, EcocError, StorageError
from dask_ecoc.runtime.pools import ClusterPool, Pool, ThreadPool
from dask_ecoc.runtime.stopping import unless_stopped
from dask_ecoc.runtime.tasks import Pending, Task, keys_in, with_results
from dask_ecoc.storage.failures import is_storage_failure
from dask_ecoc.storage.files import absolute
from dask_ecoc.storage.secrets import redacted
from dask_ecoc.storage.work import Work, forget, stage_name, task_key
from dask_ecoc.version import __version__

if TYPE_CHECKING:  # prediction runs on threads, and should not wait for this import
    from distributed import Client

RETRY_SECONDS = (1, 3)  # pauses before a task that storage failed is tried again
_REPAIRS_A_FILE = 2

_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")
_signature = cache(inspect.signature)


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


def _execute(release: str, call: bytes, *needed: Outcome) -> Outcome:
    """Run one task. The call comes pickled, so that Dask does not search its arguments for keys."""
    if release != __version__:  # a worker that joined after the checks
        return Outcome(
            error=EcocError(f"a worker on {socket.gethostname()} has dask-ecoc {__version__}, not {release}")
        )
    for outcome in needed:
        if outcome.error:
            return outcome
    run, url, function, args = pickle.loads(call)
    args = with_results(args, {key: outcome.value for key, outcome in zip(keys_in(args), needed)})
    pauses = list(RETRY_SECONDS)
    while True:
        start = time.perf_counter()
        try:
            value, reused = unless_stopped(run, url, Work.run, function, args)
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
    """Runs tasks. One starts as soon as those among its arguments have finished, and is skipped if it has a marker."""

    def __init__(self, work: str, client: "Client | None" = None, *, threads: int = 1) -> None:
        self.work = absolute(work)
        self.client = client
        self.records: dict[str, Record] = {}
        self.awaited: list[str] = []
        self.notes: list[str] = []  # warnings and remarks for the user
        self.guards: list[Callable[[], None]] = []  # called about every second of waiting; each may raise
        self.finished = 0  # tasks so far, in all attempts
        self._pool: Pool = ClusterPool(client) if client else ThreadPool(threads)
        self._run = uuid.uuid4().hex
        self._changed = threading.Condition()
        self._failure: BaseException | None = None
        self._attempt = uuid.uuid4().hex[:8]  # keeps Dask from answering with a result that it remembers

    def submit(
        self,
        function: Callable[Concatenate[Work, _Arguments], _Result],
        /,
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> Task[_Result]:
        """Schedule a `@stage` function. Another task's `output` among the arguments becomes that task's result."""
        bound = _signature(function).bind(None, *args, **kwargs)  # None holds the place of `work`
        bound.apply_defaults()
        arguments = bound.args[1:]
        key = task_key(self.work, function, arguments)
        if key not in self.records:
            stage = stage_name(function)
            needs = keys_in(arguments)
            call = pickle.dumps((self._run, f"{self.work}/{stage}/{key}", function, arguments))
            needed = [self.records[need].future for need in needs]
            future = self._pool.start(f"{stage}-{key}{self._attempt}", _execute, (__version__, call), needed)
            record = self.records[key] = Record(stage, needs, len(self.awaited), future)
            self._pool.when_done(future, lambda: self._finish(key, record))
        return Task(key)

    @overload
    def result(self, value: Task[_Result]) -> _Result: ...  # type: ignore[overload-overlap]
    @overload
    def result(self, value: list[Task[_Result]]) -> list[_Result]: ...  # type: ignore[overload-overlap]
    @overload
    def result(self, value: Pending[_Result]) -> _Result: ...
    def result(self, value: Any) -> Any:
        """Wait for the tasks and outputs in `value`, and give it with their results in their place.

        Fails as soon as any task at all has failed.
        """
        records = {key: self.records[key] for key in keys_in(value)}
        for record in records.values():
            while not self._await(record):
                pass
        if self._failure:
            raise self._failure
        self.awaited += records
        return with_results(value, {key: record.outcome.value for key, record in records.items() if record.outcome})

    def reduce(
        self, merge: Callable[[Work, list[_Result]], _Result], outputs: list[Pending[_Result]], fan_in: int = 16
    ) -> list[Pending[_Result]]:
        """Merge results in a fixed tree, until at most `fan_in` are left."""
        while len(outputs) > fan_in:
            outputs = [self.submit(merge, outputs[i : i + fan_in]).output for i in range(0, len(outputs), fan_in)]
        return outputs

    def compute(self, stage: str, function: Callable[..., _Result], blocks: Iterable[Sequence[Any]]) -> list[_Result]:
        """Give `function(work, *block)` for each block, whose items may be Dask delayed objects.

        These calls leave no markers, and their errors are raised as they are. They end with the run, as tasks do.
        """
        from dask import delayed

        calls = []
        for number, block in enumerate(blocks):
            url = f"{self.work}/{stage}/{number}"
            name = f"{stage}-{uuid.uuid4().hex}"
            calls.append(delayed(unless_stopped)(self._run, url, function, *block, dask_key_name=name))
        return list(self._pool.compute(delayed(calls), self.guard))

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
            self.records = finished
            self._failure = None
        self._pool.drop([record.future for record in dropped])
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

    def guard(self) -> None:
        """Call the guards. Whoever waits for the cluster does so every now and then."""
        for guard in self.guards:
            guard()

    def close(self, *, wait: bool = True) -> None:
        """End the run: no more of its tasks start, and those under way write no more work files.

        `wait=False` is for a caller that is about to kill the workers.
        """
        self._pool.close(self._run, wait=wait)

    def _abandon(self) -> None:
        self.drop_unfinished()
        self._pool.drop([record.future for record in self.records.values()])
        self.records = {}
        self.awaited = []

    def _await(self, record: Record) -> bool:
        self.guard()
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
                record.outcome = None if failure else outcome
                self.finished += not failure
                self._failure = self._failure or failure
            self._changed.notify_all()
