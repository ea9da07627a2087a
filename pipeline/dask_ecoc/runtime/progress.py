"""Show a runner's progress: as one bar on a terminal or in a notebook, and for a command as plain lines elsewhere."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from html import escape
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import click

if TYPE_CHECKING:
    from dask_ecoc.runtime.runner import Runner

Stages = dict[str, dict[str, float]]
Show = Callable[["Estimate"], None]

_POLL_SECONDS = 0.25
_QUIET_SECONDS = 10  # between lines about one step
_UNPLANNED_TASKS = 8  # that a step may yet get, until the next one has begun
_LEAST_SHARE = 0.05  # of the work, from which the time left is estimated


class Step(NamedTuple):
    """Stages that are one thing to a user."""

    words: str
    work: float  # roughly, where a whole training is 100
    stages: str


_LEARNING = "profiles grouping assign train index rivals experts vectors precedents prototypes blend pack"
_TRAINING = (
    Step("counting classes and features", 10, "census"),
    Step("making features", 10, "featurise shard compress"),
    Step("learning", 65, _LEARNING),
    Step("calibrating probabilities", 13, "calibrate"),
    Step("saving the model", 2, "save"),
)
_READING = Step("reading rows", 5, "parse")
_CHECKING = Step("checking answers", 8, "evaluate bounds audit")
STEPS = (
    _READING,
    Step("correcting labels", 2, "amend"),
    Step("embedding texts", 300, "embed"),
    Step("choosing how to learn", 20, "statistics select solve similarity advise"),
    *_TRAINING,
    Step("predicting", 200, "decode"),
    Step("writing answers", 5, "write"),
    _CHECKING,
    Step("checking the store's rows and versions", 5, "gate"),
)


class Estimate:
    """How far a job has come. Its tasks are planned a phase at a time, so the later steps count as they usually do."""

    def __init__(self, trainings: int) -> None:
        self.words = _READING.words
        self.share = 0.0  # of the whole job; it never falls, but rises more slowly when more work turns up
        self.seconds = 0.0
        self._trainings = trainings
        self._start = time.monotonic()
        self._done = self._left = 0.0
        self._begun = 0
        self._stages: Stages = {}
        self._earlier: Stages = {}  # the tasks of the trainings before this one

    def update(self, stages: Stages, begun: int) -> None:
        """Take in the runner's counts of tasks, and of the trainings that it has `begun`."""
        if begun > max(self._begun, 1):
            self._earlier = self._stages
        self._begun, self._stages = begun, stages
        counts = {step: self._count(step) for step in STEPS}
        usual = [_READING, *(_TRAINING if self._trainings else ()), _CHECKING]
        unplanned = {_CHECKING, *(step for step, following in pairwise(usual) if not counts[following][1])}
        left = {}
        for step, (finished, tasks) in counts.items():
            tasks += _UNPLANNED_TASKS * (step in unplanned)
            left[step] = step.work * (1 - finished / tasks) if tasks else 0
        if under_way := [step for step, (finished, tasks) in counts.items() if finished < tasks]:
            self.words = max(under_way, key=lambda step: left[step]).words
        later = max(self._trainings - max(begun, 1), 0) * sum(step.work for step in _TRAINING)
        before, self._left = self._left, sum(left.values()) + later
        if self._left < before:
            self._done += before - self._left
            self.share = 1 - (1 - self.share) * self._left / before
        self.seconds = time.monotonic() - self._start

    def finish(self) -> None:
        reused = sum(counts["reused"] for counts in self._stages.values())
        self.words, self.share = "done" + f", with {reused:,} tasks from an earlier run" * bool(reused), 1.0

    @property
    def time_left(self) -> str:
        if self.share == 1 or self._done < _LEAST_SHARE * (self._done + self._left) or self.seconds < 1:
            return ""
        seconds = self.seconds * self._left / self._done
        unit, length = ("h", 3600) if seconds > 7200 else ("min", 60) if seconds > 90 else ("s", 1)
        return f"about {max(seconds / length, 1):.0f} {unit} left"

    def _count(self, step: Step) -> tuple[float, float]:
        """Count a step's finished tasks, and all that are planned."""

        def total(stages: Stages, key: str) -> float:
            return sum(stages[name][key] for name in step.stages.split() if name in stages)

        earlier = total(self._earlier, "finished")
        return max(total(self._stages, "finished") - earlier, 0), max(total(self._stages, "tasks") - earlier, 0)


@contextmanager
def progress(runner: "Runner", reword: Callable[[str], str] = str, trainings: int = 1) -> Iterator[None]:
    """Show the progress of a command that trains so many models, and its notes as they arise."""
    with ExitStack() as stack:
        show, say = _bar(stack) if sys.stderr.isatty() else (_Lines(), lambda text: click.echo(text, err=True))
        if runner.dashboard:
            say(f"dashboard: {runner.dashboard}")
        said = 0

        def with_notes(estimate: Estimate) -> None:
            nonlocal said
            for note in runner.notes[said:]:
                say(f"note: {reword(note)}")
                said += 1
            show(estimate)

        stack.enter_context(_polling(runner, trainings, with_notes))
        yield


@contextmanager
def fit_progress(runner: "Runner") -> Iterator[None]:
    """Show a bar in a notebook or on a terminal, which goes away afterwards. Elsewhere show nothing."""
    with ExitStack() as stack:
        show = _notebook_bar(stack, runner.dashboard) if _in_notebook() else None
        if not show and sys.stderr and sys.stderr.isatty():
            show, say = _bar(stack, transient=True)
            if runner.dashboard:
                say(f"dashboard: {runner.dashboard}")
        if show:
            stack.enter_context(_polling(runner, 1, show))
        yield


@contextmanager
def _polling(runner: "Runner", trainings: int, show: Show) -> Iterator[None]:
    """Show a new estimate every now and then, and once more at the end."""
    estimate = Estimate(trainings)
    done = threading.Event()

    def watch() -> None:
        while not done.wait(_POLL_SECONDS):
            estimate.update(runner.stages(), runner.trainings)
            show(estimate)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    has_failed = True
    try:
        yield
        has_failed = False
    finally:
        done.set()
        watcher.join()
        estimate.update(runner.stages(), runner.trainings)
        if not has_failed:
            estimate.finish()
        show(estimate)


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return bool(ipython and hasattr(ipython.get_ipython(), "kernel"))


def _notebook_bar(stack: ExitStack, dashboard: str | None) -> Show:
    """Draw the bar as plain HTML, which needs no widgets."""
    shown = sys.modules["IPython"].display.display({"text/plain": ""}, raw=True, display_id=True)
    stack.callback(shown.update, {"text/plain": ""}, raw=True)
    link = f'<a href="{escape(dashboard)}" target="_blank">dashboard</a>' if dashboard else ""

    def show(estimate: Estimate) -> None:
        bar = f'<progress value="{estimate.share:.3f}"></progress>'
        shown.update({"text/html": f"{bar} {_described(estimate)} {link}"}, raw=True)

    return show


def _bar(stack: ExitStack, transient: bool = False) -> tuple[Show, Callable[[str], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    console = Console(stderr=True, markup=False, highlight=False)
    columns = BarColumn(bar_width=20), "{task.description}"
    bar = stack.enter_context(Progress(*columns, console=console, transient=transient, redirect_stdout=False))
    task = bar.add_task("", total=1)
    return lambda estimate: bar.update(task, completed=estimate.share, description=_described(estimate)), console.print


def _described(estimate: Estimate) -> str:
    return ", ".join(filter(None, [f"{int(100 * estimate.share):3}% {estimate.words}", estimate.time_left]))


class _Lines:
    """Says when another step begins, and now and then how it goes."""

    def __init__(self) -> None:
        self._words = ""
        self._seconds = self._share = 0.0

    def __call__(self, estimate: Estimate) -> None:
        is_due = estimate.seconds > self._seconds + _QUIET_SECONDS and estimate.share > self._share
        if estimate.words != self._words or is_due:
            click.echo(f"[{estimate.seconds:7.1f} s] {_described(estimate)}", err=True)
            self._words, self._seconds, self._share = estimate.words, estimate.seconds, estimate.share
