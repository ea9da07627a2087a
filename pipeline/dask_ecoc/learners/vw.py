"""Train columns with Vowpal Wabbit, one run for each.

It runs in a process of its own, because it holds the GIL throughout and Dask would take the worker for dead. Features
are formatted once, which costs more than training, and only the labels are changed from column to column.
"""

import json
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.errors import EcocError
from dask_ecoc.kernels.arrays import Array, Sparse
from dask_ecoc.storage.files import shown
from dask_ecoc.storage.packing import npy_view
from dask_ecoc.storage.temporary import temporary_folder


def example_lines(rows: Sparse, importance: Array) -> pa.Array:
    """Format each row as a line labelled +1. Features are named from 1; 0 is the bias, whose own slot could collide."""
    names, values = (pa.array(each).cast(pa.string()) for each in (rows.indices + 1, rows.data))
    pairs = pa.ListArray.from_arrays(rows.indptr.astype(np.int32), pc.binary_join_element_wise(names, values, ":"))
    weights = pa.array(importance).cast(pa.string())
    return pc.binary_join_element_wise("+1", weights, "| 0", pc.binary_join(pairs, " "), "\n", " ")


def arguments(features: int, loss: str, passes: int, rate: float | None) -> list[str]:
    chosen = ["--quiet", "--noconstant", "-b", str(max(features.bit_length(), 4)), "--loss_function", loss]
    return [*chosen, "--holdout_off", "--passes", str(passes), *(["-l", str(rate)] if rate else [])]


def train_columns(
    batches: Iterable[tuple[Sparse, Array, Array]], targets: Array, features: int, options: list[str]
) -> tuple[Array, Array]:
    """Weights (features by columns) and biases, from batches of rows, their classes and their importance."""
    with temporary_folder() as url:
        folder = Path(shown(url))
        count = 0
        for count, (rows, classes, importance) in enumerate(batches, 1):
            lines = example_lines(rows[:, :features], importance)
            _, offsets, text = lines.buffers()
            starts = np.frombuffer(offsets, np.int32, len(lines) + 1)
            np.savez(
                folder / f"{count}.npz", text=np.frombuffer(text, np.uint8, starts[-1]), starts=starts, classes=classes
            )
        np.save(folder / "targets.npy", targets)
        command = [sys.executable, "-m", __name__, str(folder), json.dumps([count, features, options])]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise EcocError(f"Vowpal Wabbit failed: {(done.stderr.strip().splitlines() or [str(done.returncode)])[-1]}")
        weights = npy_view(memoryview((folder / "weights.npy").read_bytes()))
    return weights[:, 1:].T, weights[:, 0]


def _write_column(folder: Path, batches: int, column: Array) -> None:
    with (folder / "column.vw").open("wb") as file:
        for number in range(1, batches + 1):
            with np.load(folder / f"{number}.npz") as batch:
                text = batch["text"]
                starts = batch["starts"]
                labels = column[batch["classes"]]
            text[starts[:-1][labels < 0]] = ord("-")
            file.write(text if labels.all() else text[np.repeat(labels != 0, np.diff(starts))])


def _run(folder: Path, batches: int, features: int, options: list[str]) -> None:
    from vowpalwabbit import Workspace

    targets = np.load(folder / "targets.npy")
    weights = np.empty((targets.shape[1], features + 1), np.float32)
    files = ["-d", str(folder / "column.vw"), "-k", "--cache_file", str(folder / "cache")]
    for column, learned in zip(targets.T, weights):
        _write_column(folder, batches, column)
        workspace = Workspace(arg_list=[*options, *files])
        learned[:] = np.fromiter(map(workspace.get_weight, range(features + 1)), np.float32)
        workspace.finish()
    np.save(folder / "weights.npy", weights)


if __name__ == "__main__":
    _run(Path(sys.argv[1]), *json.loads(sys.argv[2]))
