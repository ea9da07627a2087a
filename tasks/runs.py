"""Run the command line as a user would, and take a text set's rows through a model's featuriser."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from dask_ecoc.dataset.data import Data, take_census
from dask_ecoc.dataset.inputs import parse
from dask_ecoc.jobs.demo_data import write_rows
from dask_ecoc.kernels.arrays import Array, Sparse
from dask_ecoc.model import folder
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.parts import Batch, apply_parts
from dask_ecoc.readers import formats
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.readers.reading import Reading
from dask_ecoc.recipes.choose import choose
from dask_ecoc.recipes.preparing import prepare
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage.files import absolute
from tasks.measure import Usage, measure

WORKERS = 2


def ecoc(
    *arguments: object, environment: dict[str, str] | None = None, work: Path | None = None
) -> tuple[dict[str, Any], Usage]:
    """A command's JSON result, and what its processes and its `work` folder took from start to exit."""
    arguments += ("--work", work) if work else ()
    command = [sys.executable, "-m", "dask_ecoc", *map(str, arguments), "--json"]
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | {"ECOC_DASHBOARD": "0"} | (environment or {})
    )
    with measure(process.pid, work) as usage:
        output, _ = process.communicate()
    if process.returncode:
        raise RuntimeError(f"{' '.join(command)} failed")
    return json.loads(output), usage


def read_batches(path: Path, **given: bool) -> Iterator[pa.Table]:
    options = ReadOptions(**given)
    for source in list_sources([str(path)]):
        for block in formats.plan_blocks(source, options, 1 << 30):
            yield from formats.read_rows(Reading(block, options, labelled=True))


def read_rows(path: Path, **options: bool) -> pa.Table:
    return pa.concat_tables(read_batches(path, **options))


def write_tsv(path: Path, rows: pa.Table) -> Path:
    return write_rows(path, zip(rows["label"].to_pylist(), rows["text"].to_pylist()))


def model_parts(model: Path) -> ModelParts:
    return folder.read_parts(absolute(model), folder.read_description(absolute(model)))


def featurised(parts: ModelParts, rows: pa.Table) -> tuple[Sparse, Array]:
    """The feature matrix that a model makes of some rows, and their class numbers."""
    return apply_parts([parts.featuriser], Batch(rows)).features, parts.classes.truth(rows["label"])


def percent(metrics: dict[str, Any]) -> list[str]:
    return ["" if metrics[name] is None else f"{100 * metrics[name]:.1f}" for name in ("top1", "top5", "top10")]


def accuracy(ranked: Array, truth: Array) -> str:
    """Top-1, top-5 and top-10, in percent."""
    return " / ".join(f"{100 * (ranked[:, :k] == truth[:, None]).any(axis=1).mean():.1f}" for k in (1, 5, 10))


def prepared(runner: Runner, training: Path) -> Data:
    """The shards that the default settings make of a training input."""
    census = take_census(runner, parse(runner, list_sources([str(training)]), ReadOptions()))
    return prepare(runner, choose(Settings(), census.dense_width), census, None)
