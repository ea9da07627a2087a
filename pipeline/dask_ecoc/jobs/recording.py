"""Make a model's track record, from labelled rows that it has not learned."""

from dataclasses import replace

import numpy as np

from dask_ecoc.dataset.copies import entries_of
from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.features.keys import ABSENT, Vocabulary
from dask_ecoc.jobs.saved_model import SavedModel, model_parts
from dask_ecoc.model.classes import Classes, UnknownLabels
from dask_ecoc.model.kinds import load_as
from dask_ecoc.model.label_sets import Truth, joined_truth
from dask_ecoc.model.ranking import Ranking, rank
from dask_ecoc.model.repeats import Repeats
from dask_ecoc.model.taxonomy import Taxonomy
from dask_ecoc.model.track_record import TrackRecord
from dask_ecoc.parts import SHORTLIST, Batch
from dask_ecoc.recipes.shared.fitted import Fitted, Trial
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields, read_table
from dask_ecoc.storage.work import Work, stage

PART = "track_record"

_LIMITED_BYTES = 12_000  # of what `max_size` sets aside for a model's records


def with_track_record(runner: Runner, fitted: Fitted, validation: Parsed | None, max_size: int | None) -> Fitted:
    """Add the record of the user's validation rows, or else of the held-out ones, if there are any."""
    trial, parts = fitted.trial, fitted.parts
    if not trial.answers:
        return fitted
    if validation and "repeats" in parts:
        trial = replace(trial, answers=runner.submit(answer_repeats, trial, parts["repeats"], validation.parts))
    record = runner.submit(record_trial, trial, parts["classes"], parts.get("taxonomy"), bool(max_size))
    return runner.result(replace(fitted, parts=parts | {PART: record}, trial=trial))


def record_of(runner: Runner, model: SavedModel, rows: Parsed) -> tuple[TrackRecord, UnknownLabels]:
    """Make the record of a saved model on labelled rows, and count their labels that it lacks."""
    records = [runner.submit(record_part, model, part) for part in rows.parts]
    record = runner.result(runner.submit(join_records, records))
    return load_as(TrackRecord, record), unknown_labels(runner, model, rows)


def unknown_labels(runner: Runner, model: SavedModel | File, rows: Parsed) -> UnknownLabels:
    """Count the labels of rows that a saved model, or the file of a model's classes, lacks."""
    return UnknownLabels.total(runner.result([runner.submit(find_unknown, model, part) for part in rows.parts]))


def trial_answers(trial: Trial, seen: bool = False) -> tuple[Truth, Ranking]:
    """Read the true classes and the answers of a trial's new rows, or of its seen ones if asked or there are no new."""
    assert trial.answers
    seen |= all(each.seen for each in trial.shards)
    is_wanted = np.repeat([each.seen == seen for each in trial.shards], [each.rows for each in trial.shards])
    truth = joined_truth([each.read().classes for each in trial.shards if each.seen == seen])
    return truth, Ranking(**{name: each[is_wanted] for name, each in read_fields(trial.answers).items()})


@stage("evaluate")
def answer_repeats(work: Work, trial: Trial, repeats: File, parts: list[RowFile]) -> File:
    """Answer the user's validation rows from memory where the model would. They are found by their shuffle keys."""
    keys = np.concatenate([each.read().keys for each in trial.shards])
    exact = np.zeros_like(keys)
    for part in parts:
        entries, _ = entries_of(part, dense=False)
        places = Vocabulary(entries["whole"]).find(keys)
        exact[places != ABSENT] = entries["exact"][places[places != ABSENT]]
    _, ranking = trial_answers(trial)
    batch = Batch(classes=ranking.classes, probabilities=ranking.probabilities)
    load_as(Repeats, repeats).answer(exact, batch)
    return work.write_fields(classes=batch.classes, probabilities=batch.probabilities)


@stage("evaluate")
def record_trial(work: Work, trial: Trial, table: File, tree: File | None, limited: bool) -> File:
    truth, ranking = trial_answers(trial)
    ancestors = load_as(Taxonomy, tree).ancestors(load_as(Classes, table)) if tree else None
    record = TrackRecord.of(truth, ranking.classes, ranking.probabilities, ancestors)
    return (record.within(_LIMITED_BYTES) if limited else record).save(work)


@stage("evaluate")
def record_part(work: Work, model: SavedModel, part: RowFile) -> File:
    parts, rows = model_parts(model), part.read_weighted()
    ranking = rank(parts, rows, SHORTLIST)
    truth = parts.classes.truth(rows["label"])
    return TrackRecord.of(truth, ranking.classes, ranking.probabilities, parts.ancestors).save(work)


@stage("evaluate")
def find_unknown(work: Work, model: SavedModel | File, part: RowFile) -> UnknownLabels:
    classes = model_parts(model).classes if isinstance(model, SavedModel) else load_as(Classes, model)
    return UnknownLabels.of(read_table(part.file)["label"], classes)


@stage("evaluate")
def join_records(work: Work, records: list[File]) -> File:
    return TrackRecord.merge([load_as(TrackRecord, file) for file in records]).save(work)
