"""Progress on standard error: bars on a terminal, and plain lines elsewhere."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from dask_ecoc.runtime.runner import Runner

Stages = dict[str, dict[str, float]]

_POLL_SECONDS = 0.25
_QUIET_SECONDS = 10  # between lines about an unfinished stage


@contextmanager
def progress(runner: "Runner") -> Iterator[None]:
    """Show the runner's stages, and its notes as they arise."""
    with ExitStack() as stack:
        show, say = _bars(stack) if sys.stderr.isatty() else (_Lines(), lambda text: click.echo(text, err=True))
        done = threading.Event()

        def watch() -> None:
            said, last = 0, False
            while not last:
                last = done.wait(_POLL_SECONDS)
                show(runner.stages())
                for note in runner.notes[said:]:
                    say(f"note: {note}")
                    said += 1

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(done.set)
        yield


def _bars(stack: ExitStack) -> tuple[Callable[[Stages], None], Callable[[str], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID

    console = Console(stderr=True, markup=False, highlight=False)
    bars = stack.enter_context(Progress("{task.description}", BarColumn(), MofNCompleteColumn(), console=console))
    known: dict[str, TaskID] = {}

    def show(stages: Stages) -> None:
        for name, counts in stages.items():
            if name not in known:
                known[name] = bars.add_task(name)
            bars.update(known[name], total=counts["tasks"], completed=counts["finished"])

    return show, console.print


class _Lines:
    def __init__(self) -> None:
        self._start = time.monotonic()
        self._said: dict[str, tuple[float, float]] = {}

    def __call__(self, stages: Stages) -> None:
        now = time.monotonic() - self._start
        for name, counts in stages.items():
            finished = counts["finished"]
            said, when = self._said.setdefault(name, (0, now))
            if finished > said and (finished == counts["tasks"] or now > when + _QUIET_SECONDS):
                reused = f", {counts['reused']} from an earlier run" * bool(counts["reused"])
                click.echo(f"[{now:7.1f} s] {name}: {finished} of {counts['tasks']} tasks{reused}", err=True)
                self._said[name] = finished, now
