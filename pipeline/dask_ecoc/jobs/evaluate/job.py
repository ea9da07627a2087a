"""An evaluation: tally a model's answers on each part of the input, and add the tallies up."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.codes.decoder import CodeDecoder
from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.encoders.encoder import Encoder
from dask_ecoc.features.keys import label_hashes
from dask_ecoc.jobs.evaluate import diagnosis
from dask_ecoc.jobs.evaluate.metrics import LabelTally, Tally
from dask_ecoc.jobs.recording import trial_answers
from dask_ecoc.jobs.saved_model import SavedModel, in_portions, model_outline, model_parts
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.classes import UNKNOWN, Labels
from dask_ecoc.model.kinds import load_as, load_part
from dask_ecoc.model.label_sets import LabelSets, Truth
from dask_ecoc.model.ranking import Ranking, rank, rank_likely
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.model.track_record import TrackRecord
from dask_ecoc.parts import SHORTLIST, Batch, Part, batch_rows
from dask_ecoc.recipes.shared.fitted import Trial
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields, read_table
from dask_ecoc.storage.work import Work, stage

_HEADLINES = ("rows", "top1", "top5", "top10", "calibration_error")

_COLUMN_ROWS = 1000  # of each part, on which columns are checked


@dataclass(frozen=True)
class Tallied:
    """What the answers for some rows came to, in the work folder."""

    tally: File
    labels: File | None  # a LabelTally, if rows may have several labels
    columns: File
    confusions: File
    record: File


def evaluate(runner: Runner, model: SavedModel, rows: Parsed) -> dict[str, Any]:
    """Measure a saved model on labelled rows."""
    rows = in_portions(runner, model, rows)
    rows_before = accumulate((part.rows for part in rows.parts), initial=0)
    tallies = [runner.submit(tally_part, model, part, before) for part, before in zip(rows.parts, rows_before)]
    return _summarise(runner, model, tallies)


def evaluate_trial(runner: Runner, model: SavedModel, trial: Trial) -> dict[str, Any]:
    """Give the metrics of the new validation rows if there are any, with the headlines of any seen rows beside them."""
    kinds = sorted({each.seen for each in trial.shards})
    metrics = [_summarise(runner, model, [runner.submit(tally_trial, model, trial, seen)]) for seen in kinds]
    return metrics[0] | ({"seen": {name: metrics[-1][name] for name in _HEADLINES}} if kinds[-1] else {})


def _summarise(runner: Runner, model: SavedModel, tallies: list[Pending[Tallied]]) -> dict[str, Any]:
    return dict(runner.result(runner.submit(summarise_tallies, runner.reduce(merge_tallies, tallies), model)))


@stage("evaluate")
def tally_part(work: Work, model: SavedModel, part: RowFile, rows_before: int) -> Tallied:
    """Tally a saved model's answers on one part of an input."""
    parts = model_parts(model)
    rows = read_table(part.file)
    if isinstance(parts.encoder, Encoder):  # once, for both the columns and the ranking
        rows = parts.encoder.attached(rows)
    truth = parts.classes.truth(rows["label"])
    sample = _sample(parts, len(rows))
    ranking = rank(parts, rows, SHORTLIST) if parts.threshold is None else rank_likely(parts, rows, parts.threshold)
    return _store(
        work,
        Tally.of(truth, ranking, len(parts.classes), parts.class_paths),
        _label_tally(truth, ranking, parts, rows["label"]),
        diagnosis.column_tally(parts, Batch(rows.take(sample)), truth[sample]),
        diagnosis.confusions(truth, ranking.classes[:, 0].copy(), _examples(rows, rows_before)),
        TrackRecord.of(truth, ranking.classes, ranking.probabilities, parts.ancestors),
    )


@stage("evaluate")
def tally_trial(work: Work, model: SavedModel, trial: Trial, seen: bool) -> Tallied:
    """Tally the answers for a trial's seen rows, or for its new ones."""
    parts, draft = model_outline(model), []
    for file in trial.parts.values():
        draft.append(load_part(file))
        if isinstance(draft[-1], CodeDecoder):  # the columns' outputs need no later part
            break
    truth, ranking = trial_answers(trial, seen)
    rows = next(each for each in trial.shards if each.seen == seen).read()
    sample = rows.take(_sample(draft, len(rows.keys)))
    return _store(
        work,
        Tally.of(truth, ranking, len(parts.classes), parts.class_paths),
        _label_tally(truth, ranking, parts),
        diagnosis.column_tally(draft, sample.batch(len(parts.classes)), sample.classes),
        diagnosis.confusions(truth, ranking.classes[:, 0].copy(), pa.nulls(len(truth), pa.string())),
        TrackRecord.of(truth, ranking.classes, ranking.probabilities, parts.ancestors),
    )


@stage("evaluate")
def merge_tallies(work: Work, tallies: list[Tallied]) -> Tallied:
    return _store(work, *_merged(tallies))


@stage("evaluate")
def summarise_tallies(work: Work, tallies: list[Tallied], model: SavedModel) -> dict[str, Any]:
    tally, labels, (rows, wrong), pairs, record = _merged(tallies)
    parts = model_outline(model)
    metrics = tally.metrics(parts.classes.own_rows)
    class_rows, found, _ = tally.by_class[:, :-1]
    if labels and parts.threshold is not None:
        metrics |= labels.metrics(parts.threshold)
        class_rows, _, found = labels.by_label
    return metrics | {
        "acceptance": diagnosis.acceptance(record, parts.track_record),
        "worst_classes": diagnosis.worst_classes(class_rows, found, parts),
        "confusions": diagnosis.commonest_confusions(pairs, parts),
        "column_errors": [round(errors / n, 4) if n else None for n, errors in zip(rows.tolist(), wrong.tolist())],
    }


def _sample(parts: Iterable[Part], rows: int) -> Array:
    return np.linspace(0, rows - 1, min(rows, _COLUMN_ROWS, batch_rows(parts))).round().astype(int)


def _examples(rows: pa.Table, rows_before: int) -> pa.Array:
    """What shows a row to a reader: its text, or else its id, or else its number in the input."""
    numbers = pa.array(rows_before + 1 + np.arange(len(rows))).cast(pa.string())
    named = [pc.binary_join_element_wise(name, each, " ") for name, each in (("id", rows["id"]), ("row", numbers))]
    return rows["text"] if "text" in rows.column_names else pc.coalesce(*named)


def _label_tally(
    truth: Truth, ranking: Ranking, parts: ModelParts, given: pa.ChunkedArray | None = None
) -> LabelTally | None:
    """Tally rows with several labels. Their `given` labels tell apart those that the model lacks."""
    if parts.threshold is None:
        return None
    assert isinstance(truth, LabelSets) and isinstance(parts.classes, Labels)
    unknown = label_hashes(pc.list_flatten(given).filter(truth.classes == UNKNOWN)) if given else np.empty(0, np.int64)
    return LabelTally.of(truth, ranking, parts.classes, parts.threshold, unknown)


def _store(
    work: Work, tally: Tally, labels: LabelTally | None, columns: Array, confusions: pa.Table, record: TrackRecord
) -> Tallied:
    return Tallied(
        work.write_fields(**vars(tally)),
        work.write_fields(**vars(labels)) if labels else None,
        work.write_fields(counts=columns),
        work.write_table(confusions),
        record.save(work),
    )


def _merged(tallies: list[Tallied]) -> tuple[Tally, LabelTally | None, Array, pa.Table, TrackRecord]:
    labels = [LabelTally(**read_fields(each.labels)) for each in tallies if each.labels]
    return (
        Tally.merge([Tally(**read_fields(each.tally)) for each in tallies]),
        LabelTally.merge(labels) if labels else None,
        np.sum([read_fields(each.columns)["counts"] for each in tallies], axis=0),
        diagnosis.merge_confusions([read_table(each.confusions) for each in tallies]),
        TrackRecord.merge([load_as(TrackRecord, each.record) for each in tallies]),
    )
