"""Where a model goes wrong: what cannot be accepted, the classes that it misses or confuses, the columns that err."""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.codes.decoder import CodeDecoder
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.acceptance import policy_for
from dask_ecoc.model.classes import UNKNOWN
from dask_ecoc.model.label_sets import LabelSets, Truth, hits_of
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.model.track_record import TrackRecord
from dask_ecoc.parts import Batch, Part, apply_parts
from dask_ecoc.settings.limits import USUAL_TARGETS

_KEPT_PAIRS = 100_000  # at each merge; only beyond this can a count come out too low
_LISTED_PAIRS = 20
_LISTED_CLASSES = 12
_EXAMPLE_LENGTH = 100


def confusions(truth: Truth, answers: Array, examples: pa.Array) -> pa.Table:
    """Count each pair of a true class and a wrong first answer, and keep its first and last example."""
    true = LabelSets.of(truth)
    is_wrong = ~hits_of(truth, answers[:, None])[:, 0]
    missed = true.only(is_wrong[true.rows] & (true.classes != UNKNOWN))
    short = pc.utf8_slice_codeunits(examples.take(missed.rows), 0, _EXAMPLE_LENGTH)
    pairs = {"truth": missed.classes, "answer": answers[missed.rows], "rows": np.ones(len(short), int)}
    return merge_confusions([pa.table(pairs | {"first": short, "last": short})])


def merge_confusions(tables: Sequence[pa.Table]) -> pa.Table:
    """Add up tables of confusions, and put the commonest pairs first."""
    pairs = pa.concat_tables(tables).group_by(["truth", "answer"], use_threads=False)
    merged = pairs.aggregate([("rows", "sum"), ("first", "first"), ("last", "last")])
    merged = merged.rename_columns([name.partition("_")[0] for name in merged.column_names])
    return merged.sort_by([("rows", "descending"), ("truth", "ascending"), ("answer", "ascending")])[:_KEPT_PAIRS]


def commonest_confusions(pairs: pa.Table, parts: ModelParts) -> list[dict[str, Any]]:
    classes = parts.classes
    return [
        {
            "label": classes.labels[pair["truth"]].as_py(),
            "predicted": classes.labels[pair["answer"]].as_py(),
            "names": [parts.class_names[pair[side]].as_py() for side in ("truth", "answer")],
            "rows": pair["rows"],
            "examples": [each for each in dict.fromkeys([pair["first"], pair["last"]]) if each],
        }
        for pair in pairs[:_LISTED_PAIRS].to_pylist()
    ]


def acceptance(measured: TrackRecord, own: TrackRecord | None) -> list[dict[str, Any]]:
    """Say what some usual targets come to on measured rows, with the thresholds that a model's `own` record gives."""
    described = []
    for target in USUAL_TARGETS:
        policy = policy_for(own or measured, target)
        accepted, accuracy = policy.outcome(measured, with_ancestors=False)
        line = {"target": target, "min_probability": policy.min_probability, "accepted": accepted, "accuracy": accuracy}
        if measured.steps.shape[1] > 1:
            line |= zip(("answered", "answered_accuracy"), policy.outcome(measured, with_ancestors=True))
        described.append(line)
    return described


def worst_classes(rows: Array, found: Array, parts: ModelParts) -> list[dict[str, Any]]:
    """List the classes that most rows miss. By class, `found` counts the `rows` that were given it."""
    missed = rows - found
    worst = np.lexsort([rows, -missed])[: min(_LISTED_CLASSES, np.count_nonzero(missed))]
    columns = {
        "label": parts.classes.labels.take(worst),
        "name": parts.class_names.take(worst),
        "rows": rows[worst],
        "missed": missed[worst],
        "training_rows": parts.classes.own_rows[worst],
    }
    return list(pa.table(columns).to_pylist())


def column_tally(parts: Iterable[Part], batch: Batch, truth: Truth) -> Array:
    """Count, for each column, the rows whose class has a sign in it, and those whose output has the other sign.

    The result is 2 by columns. It has no columns if the model's decoder has no fixed codewords, or rows have several.
    """
    parts = list(parts)
    decoder = next((part for part in parts if isinstance(part, CodeDecoder)), None)
    if decoder is None or isinstance(truth, LabelSets):
        return np.zeros((2, 0), int)
    apply_parts(takewhile(lambda part: part is not decoder, parts), batch)
    known = truth != UNKNOWN
    words = decoder.words_of(truth[known])
    outputs = decoder.column_outputs(batch.outputs[known])
    return np.array([(words != 0).sum(axis=0), ((words != 0) & (words * outputs <= 0)).sum(axis=0)])
