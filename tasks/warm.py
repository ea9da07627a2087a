"""A warm start beside a full run, on places with 5% more rows and 2% new classes: `python -m tasks.warm`."""

import tempfile
from pathlib import Path

import click
import numpy as np

from dask_ecoc import load
from tasks.datasets import build, data_option
from tasks.measure import print_table
from tasks.runs import WORKERS, accuracy, ecoc, read_rows, write_tsv

_MORE_ROWS, _NEW_CLASSES = 0.05, 0.02


def split(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which rows come later, and the classes that are new with them. No other class loses its first row."""
    rng, (classes, first, numbers) = np.random.default_rng(0), np.unique(labels, return_index=True, return_inverse=True)
    new = rng.choice(len(classes), round(len(classes) * _NEW_CLASSES / (1 + _NEW_CLASSES)), replace=False)
    later = np.isin(numbers, new)
    more = round(len(labels) * _MORE_ROWS / (1 + _MORE_ROWS)) - later.sum()
    later[rng.choice(np.setdiff1d(np.flatnonzero(~later), first), more, replace=False)] = True
    return later, classes[new]


def _run(folder: Path, store: str) -> tuple[dict, float]:
    (folder / "job.toml").write_text(f'train = "rows"\nout = "{store}"\n[cluster]\nworkers = {WORKERS}\n[store]\n')
    summary, usage = ecoc("run", folder / "job.toml")
    return summary, usage.seconds


@click.command(help=__doc__)
@data_option
def main(data: Path) -> None:
    (rows, test), table = map(read_rows, build("places", data)), []
    later, new = split(rows["label"].to_numpy().astype(str))
    truth = test["label"].to_numpy()
    is_new = np.isin(truth.astype(str), new)
    with tempfile.TemporaryDirectory(dir=data) as name:
        folder = Path(name)
        write_tsv(folder / "rows/1.tsv.gz", rows.filter(~later))
        _run(folder, "kept")
        write_tsv(folder / "rows/2.tsv.gz", rows.filter(later))
        for store in ("kept", "fresh"):
            summary, seconds = _run(folder, store)
            ranked = load(folder / store).predict(test["text"].to_pylist()).labels
            shares = accuracy(ranked, truth), accuracy(ranked[is_new], truth[is_new])
            table.append([summary["start"], summary["result"], f"{seconds:.1f}", *shares])
    print_table(["start", "result", "whole command, s", "top-1 / 5 / 10", "on the new classes"], table)


if __name__ == "__main__":
    main()
