"""Write a saved model's answers for an input of any size: decode each part of it, and join the answers."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.jobs.prediction_files import Destination, common_schema, read_predictions, write_predictions
from dask_ecoc.jobs.saved_model import SavedModel, in_portions, model_parts
from dask_ecoc.model.acceptance import Policy, decide
from dask_ecoc.model.ranking import Ranking, rank, rank_likely
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.parts import SHORTLIST
from dask_ecoc.readers.arrow_types import is_list, lengths_of
from dask_ecoc.readers.rows import KEPT, TYPED_ID
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_table
from dask_ecoc.storage.work import Work, stage

_ANSWERS_A_FILE = 1 << 19  # bounds memory, whatever `top` and the labels' length
_OWN_NAMES = re.compile(r"id|accepted|answer(_name)?|labels|names|probabilities|(label|name|probability)_\d+")


@dataclass(frozen=True)
class Request:
    """What each row's result is to hold."""

    top: int  # at most the model's class count
    min_probability: float = 0
    names: bool = False
    policy: Policy | None = None
    all_likely: bool = False  # every label that reaches `min_probability` is wanted, and `top` is only the limit


@dataclass(frozen=True)
class Predicted:
    files: list[File]  # plain Parquet: `id`, kept columns, any decision, and then the lists
    schema: str  # theirs, in hexadecimal
    longest: int  # of the lists
    counts: dict[str, int]  # "rows", and how many of them or of their values are of some kind


@dataclass(frozen=True)
class Results:
    """One result for each row, in order, in the work folder."""

    by_part: list[list[File]]
    top: int
    schema: str
    counts: Counter[str]

    @property
    def files(self) -> list[File]:
        return [file for files in self.by_part for file in files]

    def tables(self) -> Iterator[pa.Table]:
        return read_predictions(self.files, self.schema)


def predict(runner: Runner, model: SavedModel, rows: Parsed, request: Request) -> Results:
    rows = in_portions(runner, model, rows)
    tasks = [runner.submit(predict_part, model, part, request) for part in rows.parts]
    done = runner.conclude(tasks)
    counts = sum((Counter(each.counts) for each in done), Counter[str]())
    top = max(each.longest for each in done) if request.all_likely else request.top
    return Results([each.files for each in done], top, common_schema([each.schema for each in done]), counts)


def save(runner: Runner, results: Results, out: Destination) -> None:
    """Have the workers write the results."""
    outputs = {out.url: results.files}
    if out.is_folder:
        outputs = {out.part(number): files for number, files in enumerate(results.by_part)}
    how = results.top, results.schema
    runner.result([runner.submit(save_predictions, files, name, *how) for name, files in outputs.items()])


@stage("decode")
def predict_part(work: Work, model: SavedModel, part: RowFile, request: Request) -> Predicted:
    parts = model_parts(model)
    rows = read_table(part.file)
    step = _ANSWERS_A_FILE // request.top
    written = []
    longest = 1
    counts = dict.fromkeys(("rows", "unanswered", "accepted", "answered", "unseen_features", "wild_numbers"), 0)
    for piece in (rows.slice(first, step) for first in range(0, len(rows), step)):
        if request.all_likely:
            ranking = rank_likely(parts, piece, request.min_probability)
        else:
            ranking = rank(parts, piece, max(request.top, SHORTLIST) if request.policy else request.top)
        decision = _decision(ranking, parts, request)
        lists = _lists(ranking, parts, request)
        table = pa.table(_carried(piece, rows["id"].null_count < len(rows)) | decision | lists)
        longest = max(longest, int(lengths_of(lists["labels"]).max()))
        pq.write_table(table, sink := pa.BufferOutputStream())
        written += work.write_pieces([[memoryview(sink.getvalue())]], ".parquet")
        counts["rows"] += len(piece)
        counts["unanswered"] += int(np.count_nonzero(ranking.probabilities[:, 0] < request.min_probability))
        counts["accepted"] += decision["accepted"].true_count if decision else 0
        counts["answered"] += len(piece) - decision["answer"].null_count if "answer" in decision else 0
        counts["unseen_features"] += ranking.unseen_features
        counts["wild_numbers"] += ranking.wild_numbers
    return Predicted(written, table.schema.serialize().hex().decode(), longest, counts)


def _carried(rows: pa.Table, has_ids: bool) -> dict[str, pa.ChunkedArray]:
    """Give the id and the kept columns. One that has the name of a result's own column gets a prefix."""
    kept = {name.removeprefix(KEPT): rows[name] for name in rows.column_names if name.startswith(KEPT)}
    ids = rows[TYPED_ID if TYPED_ID in rows.column_names else "id"]
    if "id" in kept and kept["id"].equals(ids):
        del kept["id"]
    carried = {"id": ids if has_ids else pa.nulls(len(rows))}
    for name, column in kept.items():
        free = name
        while _OWN_NAMES.fullmatch(free) or free in carried or (free != name and free in kept):
            free = f"input_{free}"
        carried[free] = column.cast(pa.list_(column.type.value_type)) if is_list(column.type) else column
    return carried


def _decision(ranking: Ranking, parts: ModelParts, request: Request) -> dict[str, pa.Array]:
    if not request.policy:
        return {}
    accepted, answers = decide(parts, ranking.classes, ranking.probabilities, request.policy)
    if parts.ancestors is None or parts.taxonomy is None:
        return {"accepted": pa.array(accepted)}
    named = {"answer_name": parts.taxonomy.names(answers.cast(pa.string()))} if request.names else {}
    return {"accepted": pa.array(accepted), "answer": answers} | named


def _lists(ranking: Ranking, parts: ModelParts, request: Request) -> dict[str, pa.Array]:
    """A row whose best answer is too unlikely gets empty lists. With several labels, each is left out by itself."""
    classes, probabilities = ranking.classes[:, : request.top], ranking.probabilities[:, : request.top]
    is_given = probabilities >= request.min_probability
    if parts.threshold is None:
        is_given[:] = is_given[:, :1]
    starts = np.r_[0, np.cumsum(is_given.sum(axis=1))].astype(np.int32)
    listed = classes[is_given]
    named = {"names": parts.class_names.take(listed)} if request.names else {}
    items = {"labels": parts.classes.labels.take(listed), **named, "probabilities": probabilities[is_given]}
    return {name: pa.ListArray.from_arrays(starts, each) for name, each in items.items()}


@stage("save")
def save_predictions(work: Work, parts: list[File], url: str, top: int, schema: str) -> None:
    write_predictions(parts, url, top, schema)
