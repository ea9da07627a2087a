"""The kernels that are compiled ahead, and what a first run costs: `python -m tasks.kernels record|first`."""

import json
import tempfile
import time
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

import click
import numba
import numpy as np
from numba import types
from numba.core import event

from dask_ecoc import ECOCClassifier
from dask_ecoc.kernels.ahead import USUAL
from tasks.datasets import build, data_option
from tasks.runs import ecoc


def _name(thing: Any) -> str:
    return f"{thing.__module__}:{thing.__name__}"


def _spelled(kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        return {_name(getattr(kind, "instance_class", tuple)): list(map(_spelled, kind))}
    if isinstance(kind, types.Array):
        return f"{kind.dtype} {kind.ndim} {kind.layout}" + " read-only" * (not kind.mutable)
    return str(kind)


class _Compilations(event.Listener):
    """Lists the kernels that are compiled for calls from Python, each after the seconds that it took."""

    def __init__(self) -> None:
        self.listed: list[tuple[float, str, list[Any]]] = []
        self._starts: list[float] = []

    def on_start(self, _: Any) -> None:
        self._starts.append(time.thread_time())

    def on_end(self, happened: Any) -> None:
        seconds, kernel = time.thread_time() - self._starts.pop(), happened.data["dispatcher"]
        if not self._starts and resolve_name(_name(kernel)) is kernel:
            self.listed.append((seconds, _name(kernel), list(map(_spelled, happened.data["args"]))))


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
def record() -> None:
    """List the kernels that training and predicting compile at default settings, the slowest of each use first."""
    rng = np.random.default_rng(0)
    labels = rng.integers(400, size=12_000)
    texts = [f"w{label} v{label // 7} u{rng.integers(999)} t{rng.integers(99)}" for label in labels]
    tags = [[label, 400 + label // 9] for label in labels.tolist()]
    numbers = rng.normal(size=(400, 40))[labels] + rng.normal(size=(len(labels), 40))
    model = ECOCClassifier(n_jobs=1)
    uses = {
        "sparse": lambda: model.fit(texts, labels),
        "predicting": lambda: [model.predict(texts[:count]) for count in (1, 1000)],
        "several labels": lambda: model.fit(texts, tags).predict(texts),
        "dense": lambda: model.fit(numbers, labels).predict(numbers),
    }
    entries = []
    with tempfile.TemporaryDirectory() as numba.config.CACHE_DIR, patch("dask_ecoc.jobs.train.compile_ahead"):
        for use, run in uses.items():
            with event.install_listener("numba:compile", compiled := _Compilations()):
                run()
            entries += [[use, *entry] for _, *entry in sorted(compiled.listed, key=lambda each: -each[0])]
    USUAL.write_text("[\n" + ",\n".join(map(json.dumps, entries)) + "\n]\n")


@main.command()
@data_option
def first(data: Path) -> None:
    """Time a run on wordnet that compiles the kernels, and then one that finds them."""
    with tempfile.TemporaryDirectory() as folder:
        command = "train", build("wordnet", data)[0], "--out", f"{folder}/model"
        cold, warm = (ecoc(*command, environment={"NUMBA_CACHE_DIR": folder})[1].seconds for _ in range(2))
    print(f"first run {cold:.1f} s, later {warm:.1f} s: {cold / warm:.1f}x")


if __name__ == "__main__":
    main()
