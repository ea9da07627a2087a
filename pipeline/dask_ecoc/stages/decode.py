"""Decode: a saved model's predictions and metrics, one part of the input at a time."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dask_ecoc.errors import StorageError
from dask_ecoc.metrics import TOP, Tally
from dask_ecoc.model import folder
from dask_ecoc.model.classes import Classes
from dask_ecoc.model.model import rank
from dask_ecoc.model.parts import Part
from dask_ecoc.stages.parse import RowFile
from dask_ecoc.storage import files
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields, read_table
from dask_ecoc.storage.work import Work, stage


@dataclass(frozen=True)
class SavedModel:
    url: str
    fingerprint: str


@dataclass(frozen=True)
class Predicted:
    file: File  # plain Parquet: `labels`, `probabilities`, and `id`
    rows: int
    with_ids: bool
    unanswered: int
    unseen_features: int


@lru_cache(maxsize=1)
def model_parts(model: SavedModel) -> list[Part]:
    description = folder.read_description(model.url)
    if folder.fingerprint(description) != model.fingerprint:
        raise StorageError(f"{files.shown(model.url)} was replaced while it was in use")
    return folder.read_parts(model.url, description)


@stage("decode")
def tally_part(work: Work, model: SavedModel, part: RowFile) -> File:
    parts, rows = model_parts(model), read_table(part.file)
    classes, ranking = cast(Classes, parts[0]), rank(parts, rows, TOP)
    truth = classes.numbers(rows["label"])
    return work.write_fields(
        **vars(Tally.of(truth, ranking.classes, ranking.probabilities, len(classes), ranking.unseen_features))
    )


def _merged(tallies: list[File]) -> Tally:
    return Tally.merge([Tally(**read_fields(file)) for file in tallies])


@stage("decode")
def merge_tallies(work: Work, tallies: list[File]) -> File:
    return work.write_fields(**vars(_merged(tallies)))


@stage("decode")
def summarise(work: Work, tallies: list[File], model: SavedModel) -> dict[str, Any]:
    return _merged(tallies).metrics(cast(Classes, model_parts(model)[0]).counts)


@stage("decode")
def predict_part(work: Work, model: SavedModel, part: RowFile, top: int, min_probability: float) -> Predicted:
    """A row whose best answer is less likely than `min_probability` gets empty lists."""
    parts, rows = model_parts(model), read_table(part.file)
    classes, probabilities, unseen = rank(parts, rows, top)
    answered = probabilities[:, 0] >= min_probability
    starts = np.r_[0, np.cumsum(answered * classes.shape[1])].astype(np.int32)
    labels = pa.ListArray.from_arrays(starts, cast(Classes, parts[0]).labels.take(classes[answered].ravel()))
    table = pa.table(
        {
            "id": rows["id"],
            "labels": labels,
            "probabilities": pa.ListArray.from_arrays(starts, probabilities[answered].ravel()),
        }
    )
    pq.write_table(table, sink := pa.BufferOutputStream())
    file = work.write_pieces([[memoryview(sink.getvalue())]], ".parquet")[0]
    return Predicted(file, len(rows), rows["id"].null_count < len(rows), int(np.count_nonzero(~answered)), unseen)
