"""Submit tasks to a Dask cluster, or to threads of this process, and account for them."""

import inspect
import pickle
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, overload

from dask_ecoc.errors import DamagedFileError
from dask_ecoc.runtime.discards import Discards, urls_in
from dask_ecoc.runtime.pools import ClusterPool, Pool, ThreadPool
from dask_ecoc.runtime.schedule import Record, Schedule
from dask_ecoc.runtime.stopping import unless_stopped
from dask_ecoc.runtime.tasks import Pending, Task, files_and_outputs, keys_of, outputs_in, with_values
from dask_ecoc.storage.files import File, absolute
from dask_ecoc.storage.secrets import redacted
from dask_ecoc.storage.work import (
    Work,
    any_discarded,
    forget,
    forget_discarded,
    stage_name,
    task_folder,
    task_key,
    was_discarded,
)

if TYPE_CHECKING:  # a run on threads should not wait for this import
    from distributed import Client

_REPAIRS_A_FILE = 2

_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")
_signature = cache(inspect.signature)


class Runner:
    """Runs tasks. One starts as soon as those among its arguments have finished, and is skipped if it has a marker."""

    def __init__(self, work: str, client: "Client | None" = None, *, threads: int = 1) -> None:
        self.work = absolute(work)
        self.client = client
        self.awaited: list[str] = []
        self.notes: list[str] = []  # warnings and remarks for the user
        self.guards: list[Callable[[], None]] = []  # called about every second of waiting; each may raise
        self.pool: Pool = ClusterPool(client) if client else ThreadPool(threads)
        self._schedule = Schedule(self.pool)
        self.discards = Discards(self.work, self._schedule)
        self._run = uuid.uuid4().hex
        self._has_restored = False

    @property
    def records(self) -> dict[str, Record]:
        """The tasks by key, in the order of their submission."""
        return self._schedule.records

    @property
    def dashboard(self) -> str | None:
        """The address of the cluster's dashboard, if this process runs one."""
        cluster = getattr(self.client, "cluster", None)
        server = getattr(getattr(cluster, "scheduler", None), "http_application", None)
        kinds = [kind for each in getattr(server, "applications", ()) for kind in type(each).__mro__]
        has_pages = any(kind.__module__.startswith("bokeh.") for kind in kinds)
        return str(cluster.dashboard_link) if cluster and has_pages else None

    @property
    def finished(self) -> int:
        """How many tasks have finished, in all attempts."""
        return self._schedule.finished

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
            outputs = outputs_in(arguments)
            call = pickle.dumps((self._run, task_folder(self.work, stage, key), function, arguments))
            self._schedule.add(key, Record(stage, keys_of(outputs), len(self.awaited), call, outputs))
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
        outputs = outputs_in(value)
        keys = keys_of(outputs)
        self._wait(keys)
        self.awaited += keys
        return with_values(value, map(self._schedule.value, outputs))

    def discard(self, spent: Any, *, after: Any = ()) -> None:
        """Have the work files in `spent` removed, once the tasks in `spent` and `after` have finished. Does not wait.

        Both are any values that hold tasks, outputs or results; `after` should hold every task that reads the files.
        A piece of a file stands for the whole file. Markers stay, so a resumed run skips all that was done.
        If a task needs a removed file after all, every discarded file is made again.
        """
        self.discards.order(spent, after)

    def discard_except(self, spent: Any, *, needed: Any) -> None:
        """Discard the files in `spent` that are not in the results `needed`. No task may still read them."""
        kept = urls_in(needed)
        files = files_and_outputs(self.result(list(files_and_outputs(spent))))
        self.discard([each for each in files if isinstance(each, File) and each.url not in kept])

    def keep(self, results: Any) -> None:
        """Exempt the files in some results from `discard`, from now on."""
        self.discards.spared |= urls_in(results)

    def restore(self, results: Any) -> None:
        """Keep the files in some results, and make again any that have been discarded."""
        self.keep(results)
        self.discards.settle()
        if any_discarded(self.work, urls_in(results)):
            self._replay()
            self._wait(list(self.records))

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
        return list(self.pool.compute(delayed(calls), self.guard))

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
                self._drop_all()
                self.discards.withdraw()
                self.awaited = []
                if was_discarded(error.url):  # the pipeline read it itself
                    self._forget_discarded()
                else:
                    self.note(f"{error}; making it again")
                    forget(error.url)

    def drop_unfinished(self) -> None:
        """Go on in another way after a failure."""
        self._schedule.drop_unfinished()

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
        self.pool.close(self._run, wait=wait)
        self.discards.close()

    def _wait(self, keys: list[str]) -> None:
        """Wait for tasks. If one fails for lack of a discarded file, bring that back and wait on."""
        while True:
            try:
                return self._schedule.wait(keys, self.guard)
            except DamagedFileError as error:
                if not (error.url.startswith(f"{self.work}/") and was_discarded(error.url)):
                    raise
            self._replay()

    def _replay(self) -> None:
        """Go through the tasks so far again, as they came. Those whose files were discarded have no markers now."""
        records = self._drop_all()
        orders = self.discards.withdraw()
        self._forget_discarded()
        awaited = 0
        for key, record in records.items():
            if record.awaited > awaited:  # its arguments may hold files from these results
                self._schedule.wait(self.records.keys() & self.awaited[awaited : record.awaited], self.guard)
                awaited = record.awaited
            self._schedule.add(key, replace(record, outcome=None))
        self._schedule.wait(self.records.keys() & self.awaited[awaited:], self.guard)
        self.discards.repeat(orders, after={key for key, record in records.items() if not record.outcome})

    def _forget_discarded(self) -> None:
        """Have the tasks of discarded files run again. A run that needs this twice discards no more."""
        self.discards.enabled &= not self._has_restored
        self._has_restored = True
        forget_discarded(self.work)

    def _drop_all(self) -> dict[str, Record]:
        records = self._schedule.drop_unfinished()
        self.records.clear()
        return records
