"""Collect tasks, have Dask compute them phase by phase, and account for them."""

import inspect
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

from dask_ecoc.errors import DamagedFileError
from dask_ecoc.runtime.execution import Outcome, unless_stopped
from dask_ecoc.runtime.graph import Lineage, Phase
from dask_ecoc.runtime.schedulers import follow, local_scheduler, run_locally, send, stop_and_wait
from dask_ecoc.runtime.tasks import Pending, StandIn, Task, Template, filled, urls_in
from dask_ecoc.storage import files
from dask_ecoc.storage.secrets import redacted
from dask_ecoc.storage.work import MARKER, WORK_NAME, Work, stage_name, task_folder, task_key

if TYPE_CHECKING:  # a run on threads should not wait for this import
    from distributed import Client

_REPAIRS_A_FILE = 2
_MARKERS_AT_ONCE = 16

_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")
_signature = cache(inspect.signature)


class Runner:
    """Runs tasks on a Dask client, or else on threads of this process. One that has a marker is skipped.

    A phase is the graph of all that its outputs need. It leaves the files of those, and removes the others.
    Any file that is needed after all is made again.
    """

    def __init__(self, work: str, client: "Client | None" = None, *, threads: int = 1) -> None:
        self.work = files.absolute(work)
        self.client = client
        self.threads = threads  # without a client
        self.removes_files = True
        self.notes: list[str] = []  # warnings and remarks for the user
        self.guards: list[Callable[[], None]] = []  # called now and then during a phase; each may raise
        self.kept: set[str] = set()  # URLs of files that no phase removes
        self.finished = 0  # tasks so far, in all attempts
        self.trainings = 0  # that the job has begun, for an estimate of its progress
        self.lineage = Lineage(self.work)
        self._outputs: set[str] = set()  # URLs of the files that earlier phases gave
        self._phase = 0
        self._is_listed = False

    @property
    def dashboard(self) -> str | None:
        """The address of the cluster's dashboard, if this process runs one."""
        cluster = getattr(self.client, "cluster", None)
        server = getattr(getattr(cluster, "scheduler", None), "http_application", None)
        kinds = [kind for each in getattr(server, "applications", ()) for kind in type(each).__mro__]
        has_pages = any(kind.__module__.startswith("bokeh.") for kind in kinds)
        return str(cluster.dashboard_link) if cluster and has_pages else None

    @property
    def width(self) -> int:
        """How many tasks can run at once."""
        return max(sum(self.client.nthreads().values()), 1) if self.client else self.threads

    def submit(
        self,
        function: Callable[Concatenate[Work, _Arguments], _Result],
        /,
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> Pending[_Result]:
        """Add a `@stage` function's task, and give a stand-in for its result, whose attributes and items are too."""
        bound = _signature(function).bind(None, *args, **kwargs)  # None holds the place of `work`
        bound.apply_defaults()
        key = task_key(self.work, function, bound.args[1:])
        if key not in self.lineage.tasks:
            stage, arguments = stage_name(function), Template.of(bound.args[1:])
            folder = task_folder(self.work, stage, key)
            self.lineage.tasks[key] = Task(key, stage, folder, function, arguments, list(arguments.stand_ins))
        return cast(_Result, StandIn(key))

    def reduce(
        self, merge: Callable[[Work, list[_Result]], _Result], outputs: Iterable[Pending[_Result]], fan_in: int = 16
    ) -> list[Pending[_Result]]:
        """Merge results in a fixed tree, until at most `fan_in` are left."""
        left = list(outputs)
        while len(left) > fan_in:
            left = [self.submit(merge, left[first : first + fan_in]) for first in range(0, len(left), fan_in)]
        return left

    def result(self, outputs: Pending[_Result]) -> _Result:
        """Run a phase, and give its `outputs` with results in place of the stand-ins, wherever those are."""
        return cast(_Result, self._run(outputs, self._outputs, needed=set()))

    def conclude(self, outputs: Pending[_Result]) -> _Result:
        """Run a phase whose outputs take the place of all that it reads, including the outputs of earlier ones."""
        return cast(_Result, self._run(outputs, kept=set(), needed=set()))

    def keep(self, value: Any) -> None:
        """Have the files in a value outlast every phase, since the job needs them afterwards."""
        self.kept |= urls_in(value)

    def forget(self) -> None:
        """Drop all tasks so far, with their files, so that an endless run takes bounded room."""
        files.remove_matching(self.work, WORK_NAME)
        self.lineage = Lineage(self.work, self.lineage.run)
        self._outputs.clear()

    def require(self, urls: set[str]) -> None:
        """Make any of these files again that is missing. A resumed run knows of results whose files are long gone."""
        self._run(None, self._outputs, needed=urls)

    def compute(self, stage: str, function: Callable[..., _Result], blocks: Iterable[Sequence[Any]]) -> list[_Result]:
        """Give `function(work, *block)` for each block, whose items may be Dask delayed objects.

        These calls leave no markers, and their errors are raised as they are. They end with the run, as tasks do.
        """
        from dask import delayed

        calls = []
        for number, block in enumerate(blocks):
            url = f"{self.work}/{stage}/{number}"
            name = f"{stage}-{uuid.uuid4().hex}"
            calls.append(delayed(unless_stopped)(self.lineage.run, url, function, *block, dask_key_name=name))
        if not self.client:
            return list(delayed(calls).compute(scheduler=local_scheduler() or "threads", num_workers=self.threads))
        results: list[_Result] = []
        follow(self.client, [self.client.compute(delayed(calls))], results.extend, self.guard)
        return results

    def repairing(self, pipeline: Callable[[], _Result]) -> _Result:
        """Run a pipeline. When a work file proves damaged, write it off and go on."""
        repairs: Counter[str] = Counter()
        while True:
            try:
                self.require(set(repairs))  # the pipeline may read them itself
                return pipeline()
            except DamagedFileError as error:
                repairs[error.url] += 1
                if not error.url.startswith(f"{self.work}/") or repairs[error.url] > _REPAIRS_A_FILE:
                    raise
                self.note(f"{error}; making it again")
                files.remove(f"{error.url.rpartition('/')[0]}/{MARKER}")
                files.remove(error.url)
                self._is_listed = False

    def note(self, text: str) -> None:
        if (text := redacted(text)) not in self.notes:
            self.notes.append(text)

    def stages(self) -> dict[str, dict[str, float]]:
        """For each stage so far: its tasks, how many have finished or were reused, and the seconds spent in them."""
        stages: dict[str, dict[str, float]] = {}
        for key, task in list(self.lineage.tasks.items()):
            is_finished = key in self.lineage.results
            if is_finished or task.phase == self._phase > 0:
                counts = stages.setdefault(task.stage, {"tasks": 0, "finished": 0, "reused": 0, "seconds": 0.0})
                counts["tasks"] += 1
                counts["finished"] += is_finished
                counts["reused"] += task.reused
                counts["seconds"] += task.seconds
        return stages

    def guard(self) -> None:
        """Call the guards. Whoever waits for the cluster does so every now and then."""
        for guard in self.guards:
            guard()

    def close(self) -> None:
        """End the run: no more of its tasks start, and those under way write no more work files."""
        stop_and_wait(self.lineage.run, self.client)

    def _run(self, outputs: Any, kept: set[str], needed: set[str]) -> Any:
        self.guard()
        self._read_markers()
        wanted = Template.of(outputs).given(self.lineage.results)
        phase = Phase(self.lineage, wanted, needed)
        if phase.nodes:
            if self.removes_files:
                phase.add_removals(kept | self.kept)
            self._compute(phase)
        values = filled(wanted.pickled, self.lineage.results)
        self._outputs |= urls_in(values)
        return values

    def _read_markers(self) -> None:
        """Take over the results that an earlier attempt has left."""
        lineage = self.lineage
        if not self._is_listed:
            lineage.present = {f"{self.work}/{name}" for name in files.files_below(self.work)}
            self._is_listed = True
        unfinished = (lineage.tasks[key] for key in lineage.tasks.keys() - lineage.results.keys())
        marked = [task for task in unfinished if f"{task.folder}/{MARKER}" in lineage.present]
        with ThreadPoolExecutor(_MARKERS_AT_ONCE) as threads:
            for task, found in zip(marked, threads.map(lambda task: Work(task.folder).recorded(task.function), marked)):
                if found:
                    self._record(Outcome({task.key: found[0]}, reused=True))

    def _compute(self, phase: Phase) -> None:
        lineage = self.lineage
        tasks = [lineage.tasks[key] for key in phase.nodes]
        stale = [f"{task.stage}/{task.key}/{MARKER}" for task in tasks if task.key in lineage.results]
        files.remove_files(self.work, stale)  # these tasks have lost their files
        self._phase += 1
        for task in tasks:
            lineage.results.pop(task.key, None)
            task.phase, task.reused = self._phase, False
        removed: set[str] = set()

        def record(outcome: Outcome) -> None:
            self._record(outcome)
            lineage.present.update(*outcome.written.values())
            removed.update(outcome.removed)

        self._is_listed = False  # if the phase fails, some of its tasks go on unseen
        if self.client:
            follow(self.client, send(self.client, phase.graph, phase.followed, phase.ranks), record, self.guard)
        else:
            run_locally(phase.graph, phase.followed, self.threads, record, self.guard)
        lineage.present -= removed
        self._outputs -= removed
        self._is_listed = True

    def _record(self, outcome: Outcome) -> None:
        if outcome.error:
            raise outcome.error
        for key, result in outcome.results.items():
            task = self.lineage.tasks[key]
            task.seconds, task.reused = outcome.seconds, outcome.reused
            self.lineage.results[key] = result
            self.finished += 1
