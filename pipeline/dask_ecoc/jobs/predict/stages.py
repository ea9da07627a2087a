"""Decode: a saved model's predictions, one part of the input at a time."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.jobs.predict.outputs import write_predictions
from dask_ecoc.jobs.saved_model import SavedModel, model_parts
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.model import Ranking, rank
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_table
from dask_ecoc.storage.work import Work, stage

_ANSWERS_A_FILE = 1 << 19  # bounds memory, whatever `top` and the labels' length


@dataclass(frozen=True)
class Predicted:
    files: list[File]  # plain Parquet: `labels`, `probabilities`, `id`, and perhaps `names`
    rows: int
    with_ids: bool
    unanswered: int
    unseen_features: int
    wild_numbers: int


@stage("decode")
def predict_part(
    work: Work, model: SavedModel, part: RowFile, top: int, min_probability: float, names: bool
) -> Predicted:
    """Predict one part. A row whose best answer is less likely than `min_probability` gets empty lists.

    Where a row may have several labels, each one that is less likely is left out.
    """
    parts = model_parts(model)
    rows = read_table(part.file)
    step = _ANSWERS_A_FILE // top
    written = []
    unanswered = 0
    unseen = 0
    wild = 0
    for piece in (rows.slice(first, step) for first in range(0, len(rows), step)):
        ranking = rank(parts, piece, top)
        is_given = ranking.probabilities >= min_probability
        if parts.threshold is None:
            is_given[:] = is_given[:, :1]
        pq.write_table(_answers(piece, ranking, is_given, parts, names), sink := pa.BufferOutputStream())
        written += work.write_pieces([[memoryview(sink.getvalue())]], ".parquet")
        unanswered += int(np.count_nonzero(~is_given[:, 0]))
        unseen += ranking.unseen_features
        wild += ranking.wild_numbers
    return Predicted(written, len(rows), rows["id"].null_count < len(rows), unanswered, unseen, wild)


def _answers(rows: pa.Table, ranking: Ranking, is_given: Array, parts: ModelParts, names: bool) -> pa.Table:
    starts = np.r_[0, np.cumsum(is_given.sum(axis=1))].astype(np.int32)
    listed = ranking.classes[is_given]
    labels = pa.ListArray.from_arrays(starts, parts.classes.labels.take(listed))
    probabilities = pa.ListArray.from_arrays(starts, ranking.probabilities[is_given])
    named = {"names": pa.ListArray.from_arrays(starts, parts.class_names.take(listed))} if names else {}
    return pa.table({"id": rows["id"], "labels": labels, **named, "probabilities": probabilities})


@stage("save")
def save_predictions(work: Work, parts: list[File], url: str, top: int, with_ids: bool, attempt: str) -> None:
    """Copy answers out of the work folder. `attempt` is new in each run, since the destination may be gone."""
    write_predictions(parts, url, top, with_ids)
