"""Warm starts beside full runs on the same rows: `python -m tasks.warm [SET...] [--data FOLDER]`. By default, both.

\b
places  ten warm starts in a row, each with 3% more rows, of which a third belong to new classes
glyphs  one warm start, with the last of the twenty fonts
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from dask_ecoc import load
from tasks.datasets import build, data_option
from tasks.measure import print_table
from tasks.runs import WORKERS, ecoc, read_rows, write_tsv

SETS = ("places", "glyphs")
STEPS = 10
_MORE_ROWS, _MORE_CLASSES = 0.03, 0.01  # at each step
_HEADINGS = ("set", "step", "start", "time, s", "full run, s", "ratio", "top-1", "full run", "new classes", "full run")


def arrivals(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the step at which each row comes, and the classes that step 0 lacks. Each of those comes whole."""
    rng = np.random.default_rng(0)
    classes, first_rows, numbers = np.unique(labels, return_index=True, return_inverse=True)
    class_shares = (1 + _MORE_CLASSES) ** np.arange(-STEPS, 1.0)
    class_steps = np.searchsorted(class_shares, rng.random(len(classes)))
    steps = class_steps[numbers]
    movable = rng.permutation(np.setdiff1d(np.flatnonzero(steps == 0), first_rows))
    totals = np.round(len(labels) * (1 + _MORE_ROWS) ** np.arange(-STEPS, 1.0)).astype(int)
    lacking = np.maximum(np.diff(totals) - np.bincount(steps, minlength=STEPS + 1)[1:], 0)
    steps[movable[: lacking.sum()]] = np.repeat(np.arange(1, STEPS + 1), lacking)
    return steps, classes[class_steps > 0]


def _run(folder: Path, store: str) -> tuple[str, float]:
    """Run a store's job on the folder's rows. Give its kind of start with its result, and its time."""
    job = f'train = "rows"\nout = "{store}"\n[cluster]\nworkers = {WORKERS}\n[store]\nwarm_starts = {STEPS}\n'
    (folder / "job.toml").write_text(job)
    summary, usage = ecoc("run", folder / "job.toml")
    return f"{summary['start']}, {summary['result']}", usage.seconds


def _both_runs(folder: Path, step: int) -> list[object]:
    start, seconds = _run(folder, "kept")
    _, full_seconds = _run(folder, f"fresh{step}")
    return [step, start, f"{seconds:.1f}", f"{full_seconds:.1f}", f"{seconds / full_seconds:.2f}"]


def places(folder: Path, data: Path) -> Iterator[list[object]]:
    rows, test = map(read_rows, build("places", data))
    steps, new_classes = arrivals(rows["label"].to_numpy().astype(str))
    write_tsv(folder / "rows/00.tsv.gz", rows.filter(steps == 0))
    _run(folder, "kept")
    truth = test["label"].to_numpy().astype(str)
    for step in range(1, STEPS + 1):
        write_tsv(folder / f"rows/{step:02}.tsv.gz", rows.filter(steps == step))
        line = _both_runs(folder, step)
        if step < STEPS:
            yield [*line, "", "", "", ""]
    texts = test["text"].to_pylist()
    right = [
        load(folder / store).predict(texts).labels[:, 0].astype(str) == truth for store in ("kept", f"fresh{STEPS}")
    ]
    right += [each[np.isin(truth, new_classes)] for each in right]
    yield [*line, *(f"{100 * each.mean():.1f}" for each in right)]


def glyphs(folder: Path, data: Path) -> Iterator[list[object]]:
    train, test = build("glyphs", data)
    *first, last = sorted(train.resolve().glob("*.parquet"))
    (folder / "rows").mkdir()
    for font in first:
        (folder / "rows" / font.name).hardlink_to(font)
    _run(folder, "kept")
    (folder / "rows" / last.name).hardlink_to(last)
    line = _both_runs(folder, 1)
    scores = [ecoc("evaluate", folder / store, test, "--workers", WORKERS)[0] for store in ("kept", "fresh1")]
    yield [*line, *(f"{100 * each['top1']:.1f}" for each in scores), "", ""]


@click.command(help=__doc__)
@click.argument("sets", nargs=-1, type=click.Choice(SETS))
@data_option
def main(sets: tuple[str, ...], data: Path) -> None:
    table = []
    for name in sets or SETS:
        with tempfile.TemporaryDirectory(dir=data) as folder:
            table += [[name, *line] for line in {"places": places, "glyphs": glyphs}[name](Path(folder), data)]
    print_table(_HEADINGS, table)


if __name__ == "__main__":
    main()
