"""How training scales, on generated data: `python -m tasks.scaling [PART...] [--data FOLDER]`. By default, every part.

\b
imagenet     `ecoc train` on ImageNet's width and classes, against BLAS's X'X alone; it needs 25 GB of disk
dense-rows   ten times the rows, dense
sparse-rows  ten times the rows, sparse
million      1,000,000 classes, sparse
bch          the smaller sparse set with the bch recipe
wide         SUN397's 90,000 dense features and 397 classes, with ten rows a class
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import click
import numpy as np
import pyarrow.parquet as pq
from scipy.linalg.blas import ssyrk
from threadpoolctl import threadpool_info, threadpool_limits

from tasks.datasets import data_option
from tasks.generated import write_dense, write_sparse
from tasks.measure import print_table
from tasks.watched import WORKERS, print_stages, watch

_TEST_ROWS = 5000
_BLAS_FILES = 8  # whose rows go to BLAS in one call
_SAMPLE_SECONDS = 1


def imagenet(scratch: Path, scale: float) -> None:
    rows, features, classes = (round(scale * each) for each in (640_000, 6144, 21_841))
    training = write_dense(scratch / "train", rows, features, classes)
    seconds, peak = train_command(training, scratch / "model", scratch / "work")
    blas = blas_seconds(training, features)
    run = json.loads((scratch / "model/run.json").read_text())
    stages = ((name, each["tasks"], f"{each['seconds']:.1f}") for name, each in run["stages"].items())
    print_table(("Stage", "Tasks", "Task seconds"), stages)
    kernels = {each["architecture"] for each in threadpool_info() if "architecture" in each}
    results = {
        "Rows": rows,
        "Features": features,
        "Classes": classes,
        "Top-1": f"{100 * run['validation']['top1']:.1f}",
        "Command, s": f"{seconds:.1f}",
        f"X'X by BLAS alone ({', '.join(sorted(kernels))}), s": f"{blas:.1f}",
        "Ratio": f"{seconds / blas:.2f}",
        "Work folder's peak, GB": f"{peak / 1e9:.2f}",
        "Against the rows in 32 bits": f"{peak / (4 * rows * features):.2f}",
    }
    print_table(list(results), [list(results.values())])


def train_command(training: Path, model: Path, work: Path) -> tuple[float, int]:
    """Run `ecoc train`. Give its seconds from launch to exit, and the most bytes that its work folder held."""
    ecoc = Path(sys.executable).with_name("ecoc")
    command = [ecoc, "train", training, "--out", model, "--work", work, "--workers", str(WORKERS)]
    peak = 0
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=sys.stderr) as process:
        while process.poll() is None:
            peak = max(peak, _bytes_below(work))
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SAMPLE_SECONDS)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak


def _bytes_below(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # the run removes files as it goes
                total += os.path.getsize(f"{parent}/{name}")
    return total


def blas_seconds(training: Path, features: int) -> float:
    """Time X'X of generated rows, on as many threads as the command has workers. Reading them is not counted."""
    paths = sorted(training.iterdir())
    gram = np.zeros((features, features), np.float32, order="F")
    seconds = 0.0
    for first in range(0, len(paths), _BLAS_FILES):
        lists = pq.read_table(paths[first : first + _BLAS_FILES])["features"].combine_chunks()
        matrix = lists.flatten().to_numpy().reshape(-1, features)
        with threadpool_limits(WORKERS):
            start = time.perf_counter()
            ssyrk(1.0, matrix.T, 1.0, gram, overwrite_c=True)
            seconds += time.perf_counter() - start
    return seconds


def trained(
    write: Callable[..., Path],
    sizes: list[int],
    features: int,
    classes: int,
    scratch: Path,
    scale: float,
    **settings: str,
) -> None:
    classes, results, rows = round(scale * classes), [], []
    test = write(scratch / "test", min(_TEST_ROWS, sizes[0] // 8), features, classes, seed=1)
    for count in (round(scale * each) for each in sizes):
        results.append(
            result := watch(scratch, write(scratch / f"train-{count}", count, features, classes), test, **settings)
        )
        print_stages(result)
        megabytes = (f"{each / 1e6:.0f}" for each in (result.worker_bytes, result.total_bytes, result.model_bytes))
        rows.append(
            (
                count,
                result.facts["features"],
                classes,
                f"{100 * result.accuracy[0]:.1f}",
                f"{result.seconds:.1f}",
                *megabytes,
            )
        )
    print_table(("Rows", "Features", "Classes", "Top-1", "Training, s", "Worker, MB", "All, MB", "Model, MB"), rows)
    if len(results) == 2:
        small, large = results
        time_ratio, memory_ratio = large.seconds / small.seconds, large.worker_bytes / small.worker_bytes
        print(f"Time: {time_ratio:.1f}x. A worker's peak: {memory_ratio:.2f}x.\n")


PARTS = {
    "imagenet": imagenet,
    "dense-rows": partial(trained, write_dense, [200_000, 2_000_000], 256, 5000),
    "sparse-rows": partial(trained, write_sparse, [400_000, 4_000_000], 200_000, 10_000),
    "bch": partial(trained, write_sparse, [400_000], 200_000, 10_000, recipe="bch"),
    "wide": partial(trained, write_dense, [3970], 90_000, 397),
    "million": partial(trained, write_sparse, [3_000_000], 2_000_000, 1_000_000),
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--scale", type=click.FloatRange(0.01), default=1.0, help="Multiplies the sizes, for a quick look.")
@data_option
def main(parts: tuple[str, ...], scale: float, data: Path) -> None:
    data.mkdir(parents=True, exist_ok=True)
    for part in parts or PARTS:
        with tempfile.TemporaryDirectory(dir=data) as scratch:
            PARTS[part](Path(scratch), scale)


if __name__ == "__main__":
    main()
