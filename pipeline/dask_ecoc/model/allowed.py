"""Answer among some of a model's classes. The decoders list only those, so none is lost to the usual shortlist."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.classes import UNKNOWN, Classes
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.parts import Batch, apply_parts
from dask_ecoc.readers.class_file import read_labels
from dask_ecoc.readers.faults import counted, shown
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.readers.sources import is_web
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage import files

_DROPPED = np.float32(-1)
_ROUNDING = 1e-6  # of a row's sum of probabilities


def allowed_classes(
    classes: Classes, among: pa.Array | None, without: pa.Array | None
) -> tuple[Array | None, str | None]:
    """Mark the classes that may be given, or give None for all. A list may outlive a label, which is only noted."""
    allowed = np.full(len(classes), among is None)
    unknown = []
    for labels, mark in (among, True), (without, False):
        if labels is not None:
            numbers = classes.numbers(labels)
            allowed[numbers[numbers != UNKNOWN]] = mark
            unknown += labels.filter(numbers == UNKNOWN).unique().to_pylist()
    note = f"the model lacks {counted(len(unknown), 'listed label')}, such as {shown(unknown[0])}" if unknown else None
    if not allowed.any():
        raise InputError("no label is allowed" + f"; {note}" * bool(note))
    return None if allowed.all() else allowed, note


def listed_labels(given: Sequence[str], classes: Classes, options: ReadOptions) -> pa.Array | None:
    """Read the values of a flag. Each is a label, labels between commas, or else a file of them."""
    pieces = []
    for value in given:
        spellings = (pa.array(each, pa.string()) for each in ([value], [label.strip() for label in value.split(",")]))
        if (labels := next((each for each in spellings if UNKNOWN not in classes.numbers(each)), None)) is None:
            if not is_web(value) and not files.is_file(value):
                raise InputError(f"{shown(value)} is neither a file nor labels that the model has")
            labels = read_labels(list_sources([value])[0], options)
        pieces.append(labels)
    return pa.concat_arrays(pieces) if pieces else None


def apply_among(parts: ModelParts, batch: Batch, allowed: Array) -> None:
    """Take a batch through a model, and put the allowed classes first."""
    batch.allowed = allowed.copy()
    lacking = max(batch.shortlist - int(allowed.sum()), 0)
    batch.allowed[np.flatnonzero(~allowed)[:lacking]] = True  # probabilities are calibrated on a full shortlist
    apply_parts(parts, batch)
    if parts.threshold is None:
        classes, probabilities = batch.classes, _rescaled(batch.probabilities, allowed[batch.classes])
    else:
        classes, probabilities = _with_usual(batch, apply_parts(parts, Batch(batch.rows, shortlist=batch.shortlist)))
    order = np.argsort(-np.where(allowed[classes], probabilities, _DROPPED), axis=1, kind="stable")  # ties stay ranked
    batch.classes, batch.probabilities = (np.take_along_axis(each, order, axis=1) for each in (classes, probabilities))


def _rescaled(probabilities: Array, is_allowed: Array) -> Array:
    """Share the other classes' probability among the allowed ones and none of them, in proportion."""
    unlisted = np.maximum(1 - probabilities.sum(axis=1, keepdims=True), _ROUNDING)
    return np.asarray(probabilities / (np.sum(probabilities * is_allowed, axis=1, keepdims=True) + unlisted))


def _with_usual(found: Batch, usual: Batch) -> tuple[Array, Array]:
    """Where a row has several labels, leaving one out makes no other likelier, though it would seem so to the ranker.

    So labels keep their usual probabilities, and those that the usual shortlist lacks come below its last.
    """
    rows = np.arange(len(found.classes))[:, None] << 32
    missed = np.where(np.isin(rows + found.classes, rows + usual.classes), _DROPPED, found.probabilities)
    best = np.maximum(missed.max(axis=1, keepdims=True), 1e-30)
    missed = np.where(missed < 0, missed, missed * np.minimum(usual.probabilities[:, -1:] / best, 1))
    return np.hstack([usual.classes, found.classes]), np.hstack([usual.probabilities, missed])
