"""Show a runner's progress: as bars on a terminal or in a notebook, and for a command as plain lines elsewhere."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from html import escape
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from dask_ecoc.runtime.runner import Runner

Stages = dict[str, dict[str, float]]

_POLL_SECONDS = 0.25
_QUIET_SECONDS = 10  # between lines about an unfinished stage


@contextmanager
def progress(runner: "Runner", reword: Callable[[str], str] = str) -> Iterator[None]:
    """Show a command's stages, and its notes as they arise."""
    with ExitStack() as stack:
        show, say = _bars(stack) if sys.stderr.isatty() else (_Lines(), lambda text: click.echo(text, err=True))
        if runner.dashboard:
            say(f"dashboard: {runner.dashboard}")
        said = 0

        def update() -> None:
            nonlocal said
            show(runner.stages())
            for note in runner.notes[said:]:
                say(f"note: {reword(note)}")
                said += 1

        stack.enter_context(_polling(update))
        yield


@contextmanager
def fit_progress(runner: "Runner") -> Iterator[None]:
    """Show bars in a notebook or on a terminal, which go away afterwards. Elsewhere show nothing."""
    with ExitStack() as stack:
        show = _notebook_bars(stack, runner.dashboard) if _in_notebook() else None
        if not show and sys.stderr and sys.stderr.isatty():
            show, say = _bars(stack, transient=True)
            if runner.dashboard:
                say(f"dashboard: {runner.dashboard}")
        if show:
            stack.enter_context(_polling(lambda: show(runner.stages())))
        yield


@contextmanager
def _polling(update: Callable[[], None]) -> Iterator[None]:
    """Call `update` every now and then, and once more at the end."""
    done = threading.Event()

    def watch() -> None:
        is_last = False
        while not is_last:
            is_last = done.wait(_POLL_SECONDS)
            update()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return bool(ipython and hasattr(ipython.get_ipython(), "kernel"))


def _notebook_bars(stack: ExitStack, dashboard: str | None) -> Callable[[Stages], None]:
    """Draw the bars as plain HTML, which needs no widgets."""
    shown = sys.modules["IPython"].display.display({"text/plain": ""}, raw=True, display_id=True)
    stack.callback(shown.update, {"text/plain": ""}, raw=True)
    link = f'<a href="{escape(dashboard)}" target="_blank">dashboard</a>' if dashboard else ""

    def show(stages: Stages) -> None:
        rows = "".join(
            f'<tr><td>{name}</td><td><progress value="{counts["finished"]}" max="{counts["tasks"]}"></progress></td>'
            f"<td>{counts['finished']}/{counts['tasks']}</td></tr>"
            for name, counts in stages.items()
        )
        shown.update({"text/html": f"{link}<table>{rows}</table>"}, raw=True)

    return show


def _bars(stack: ExitStack, transient: bool = False) -> tuple[Callable[[Stages], None], Callable[[str], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID

    console = Console(stderr=True, markup=False, highlight=False)
    columns = "{task.description}", BarColumn(), MofNCompleteColumn()
    bars = stack.enter_context(Progress(*columns, console=console, transient=transient, redirect_stdout=False))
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
