"""How training scales, on generated data: `python -m tasks.scaling [PART...] [--data FOLDER]`. By default, every part.

\b
documents  `ecoc train` on ODP's shape and on a tenth of it, with two workers of 3 GB
millions   `ecoc train` on 1,000,000 and 10,000,000 sparse classes, with two workers of 6 GB; it needs 50 GB of disk
labels     `ecoc train` on 10,000 and 100,000 labels, of which a row has several
imagenet   `ecoc train` on ImageNet's width and classes, against BLAS's X'X alone; it needs 25 GB of disk
"""

import tempfile
import time
from pathlib import Path
from typing import Any

import click
import numpy as np
import pyarrow.parquet as pq
from scipy.linalg.blas import ssyrk
from threadpoolctl import threadpool_info, threadpool_limits

from tasks.datasets import data_option
from tasks.generated import write_dense, write_documents, write_sparse, write_tagged
from tasks.measure import Usage, bytes_below, print_table
from tasks.runs import WORKERS, ecoc
from tasks.watched import estimates

_TEST_ROWS = 5000
_BLAS_FILES = 8  # whose rows go to BLAS in one call
_ROWS_A_CLASS = 3  # of the sets with millions of classes
_WARM_UP = 0.01  # the scale of a first run, which compiles the kernels


def train_command(training: Path, scratch: Path, *flags: str) -> tuple[dict[str, Any], Usage]:
    """Run `ecoc train`, leave its model in `scratch`, and print its stages."""
    run, usage = ecoc(
        "train", training, "--out", scratch / "model", "--workers", WORKERS, *flags, work=scratch / "work"
    )
    stages = ((name, each["tasks"], f"{each['seconds']:.1f}") for name, each in run["stages"].items())
    print_table(("Stage", "Tasks", "Task seconds"), stages)
    return run, usage


def growth(inputs: list[tuple[Path, Path]], scratch: Path, memory_limit: str) -> None:
    """Train on each training input after the first, which only compiles the kernels. Compare the last two."""
    ecoc("train", inputs[0][0], "--out", scratch / "model")
    rows, seconds = [], []
    for training, test in inputs[1:]:
        _, usage = train_command(training, scratch, "--memory-limit", memory_limit)
        facts = ecoc("inspect", scratch / "model")[0]
        top1 = ecoc("evaluate", scratch / "model", test)[0]["top1"]
        sizes = {
            "Input": bytes_below(training),
            "Model": bytes_below(scratch / "model"),
            "Work folder's peak": usage.folder_bytes,
            "A worker's peak": usage.largest_process_bytes,
            "Its estimate": max(estimates(facts).values()),
        }
        seconds.append(usage.seconds)
        rows.append(
            {name.title(): facts[name] for name in ("rows", "features", "classes", "values")}
            | {"Top-1": f"{100 * top1:.1f}", "Command, s": f"{usage.seconds:.1f}"}
            | {f"{name}, MB": f"{size / 1e6:.0f}" for name, size in sizes.items()}
        )
    print_table(list(rows[0]), (row.values() for row in rows))
    print(f"Time: {seconds[-1] / seconds[-2]:.2f}x.\n")


def documents(scratch: Path, scale: float) -> None:
    scales = (_WARM_UP, scale / 10, scale)
    growth([write_documents(scratch / str(number), each) for number, each in enumerate(scales)], scratch, "3GB")


def millions(scratch: Path, scale: float) -> None:
    def written(number: int, classes: int) -> tuple[Path, Path]:
        shape = {"features": 2_000_000, "classes": classes}
        training = write_sparse(scratch / f"train-{number}", _ROWS_A_CLASS * classes, **shape)
        return training, write_sparse(scratch / f"test-{number}", _TEST_ROWS, **shape, seed=1)

    scales = (_WARM_UP, scale, 10 * scale)
    growth([written(number, round(each * 1_000_000)) for number, each in enumerate(scales)], scratch, "6GB")


def labels(scratch: Path, scale: float) -> None:
    seconds = []
    for count in (1000, round(10_000 * scale), round(100_000 * scale)):  # the first only compiles the kernels
        training = write_tagged(scratch / f"train-{len(seconds)}", 10 * count, count)
        seconds.append(train_command(training, scratch, "--multi-label")[1].seconds)
    print(f"{seconds[1]:.0f} s, and {seconds[2]:.0f} s for ten times the rows and labels.\n")


def imagenet(scratch: Path, scale: float) -> None:
    rows, features, classes = (round(scale * each) for each in (640_000, 6144, 21_841))
    training = write_dense(scratch / "train", rows, features, classes)
    run, usage = train_command(training, scratch)
    seconds, peak = usage.seconds, usage.folder_bytes
    blas = blas_seconds(training, features)
    kernels = {each["architecture"] for each in threadpool_info() if "architecture" in each}
    results = {
        "Rows": rows,
        "Features": features,
        "Classes": classes,
        "Top-1": f"{100 * run['validation']['top1']:.1f}",
        "Model, MB": f"{bytes_below(scratch / 'model') / 1e6:.0f}",
        "A worker's peak, MB": f"{usage.largest_process_bytes / 1e6:.0f}",
        "Command, s": f"{seconds:.1f}",
        f"X'X by BLAS alone ({', '.join(sorted(kernels))}), s": f"{blas:.1f}",
        "Ratio": f"{seconds / blas:.2f}",
        "Work folder's peak, GB": f"{peak / 1e9:.2f}",
        "Against the rows in 32 bits": f"{peak / (4 * rows * features):.2f}",
    }
    print_table(list(results), [list(results.values())])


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


PARTS = {"documents": documents, "millions": millions, "labels": labels, "imagenet": imagenet}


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
