"""How training scales, on generated data: `python -m tasks.scaling [PART...] [--data FOLDER]`. By default, every part.

\b
statistics   the dense statistics pass on ImageNet's shape, against BLAS alone on the same rows
dense-rows   ten times the rows, dense
sparse-rows  ten times the rows, sparse
million      1,000,000 classes, sparse
bch          the smaller sparse set with the bch recipe
wide         SUN397's 90,000 dense features and 397 classes, with ten rows a class
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
from scipy.linalg.blas import ssyrk
from threadpoolctl import threadpool_limits

from dask_ecoc.dataset.data import Data
from dask_ecoc.recipes.dense.gathering import gather_statistics
from dask_ecoc.recipes.dense.stages.statistics import find_scatter
from dask_ecoc.runtime.runner import Runner
from tasks.datasets import data_option
from tasks.generated import write_dense, write_sparse
from tasks.measure import print_table
from tasks.runs import prepared
from tasks.watched import WORKERS, print_stages, scratch_runner, watch

_TEST_ROWS = 5000
_BLAS_SHARDS = 8  # whose rows go to BLAS in one call


def statistics(scratch: Path, scale: float) -> None:
    training = write_dense(scratch / "train", *(round(scale * each) for each in (200_000, 6144, 21_841)))
    with scratch_runner(scratch) as runner:
        time_statistics(runner, prepared(runner, training))


def time_statistics(runner: Runner, data: Data) -> None:
    """Ours is everything from shards on disk to scatter matrices on disk. BLAS gets the rows in memory."""
    shards, features, classes = data.shards + data.held_out, data.features.width, data.classes.count
    start = time.perf_counter()
    sums = gather_statistics(runner, shards, classes)
    runner.result(runner.submit(find_scatter, sums.grams, sums.blocks, features))
    ours, blas, gram = time.perf_counter() - start, 0.0, np.zeros((features, features), np.float32, order="F")
    for first in range(0, len(shards), _BLAS_SHARDS):
        matrix = np.concatenate([each.read().features for each in shards[first : first + _BLAS_SHARDS]])
        with threadpool_limits(WORKERS):
            start = time.perf_counter()
            ssyrk(1.0, matrix.T, 1.0, gram, overwrite_c=True)
            blas += time.perf_counter() - start
    header = "Rows", "Features", "Classes", "Statistics, s", "X'X by BLAS alone, s", "Ratio"
    print_table(header, [(data.classes.rows, features, classes, f"{ours:.1f}", f"{blas:.1f}", f"{ours / blas:.2f}")])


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
    "statistics": statistics,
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
