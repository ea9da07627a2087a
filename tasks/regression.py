"""Time training and prediction against another commit's, taking turns: `python -m tasks.regression COMMIT`.

Both run as whole commands, with their kernels compiled beforehand. Each figure is the best of the turns.
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import click

from tasks.datasets import TEXT_NAMES, build, data_option
from tasks.measure import print_table
from tasks.runs import WORKERS

_CHECKOUT = Path(__file__).parents[1]


def export(commit: str, folder: Path) -> Path:
    """Write a commit's package to a folder, and give the place from which it is imported."""
    archive = subprocess.run(["git", "archive", commit, "pipeline"], cwd=_CHECKOUT, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder / "pipeline"


def seconds(source: Path, *arguments: object) -> float:
    command = [sys.executable, "-m", "dask_ecoc", *map(str, arguments)]
    start = time.perf_counter()
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(source)}, capture_output=True, check=True)
    return time.perf_counter() - start


def one_turn(source: Path, train: Path, test: Path, scratch: Path) -> tuple[float, float]:
    model = scratch / "model"
    training = seconds(source, "train", train, "--out", model, "--workers", WORKERS)
    return training, seconds(source, "predict", model, test, "--out", scratch / "answers.parquet")


@click.command(help=__doc__)
@click.argument("commit")
@click.option("--set", "name", type=click.Choice(TEXT_NAMES), default="places", show_default=True)
@click.option("--turns", default=3, show_default=True)
@data_option
def main(commit: str, name: str, turns: int, data: Path) -> None:
    inputs = build(name, data)
    with tempfile.TemporaryDirectory(dir=data) as folder:
        scratch = Path(folder)
        sources = [export(commit, scratch), _CHECKOUT / "pipeline"]
        for source in sources:
            one_turn(source, *build("cities", data), scratch)
        times = [[one_turn(source, *inputs, scratch) for source in sources] for _ in range(turns)]
    click.echo(f"each turn: {times}", err=True)
    rows = []
    for place, job in enumerate(("training", "prediction")):
        theirs, ours = (min(turn[side][place] for turn in times) for side in range(2))
        rows.append([job, f"{theirs:.1f}", f"{ours:.1f}", f"{ours / theirs:.3f}"])
    print_table([name, f"{commit}, s", "this checkout, s", "ratio"], rows)


if __name__ == "__main__":
    main()
