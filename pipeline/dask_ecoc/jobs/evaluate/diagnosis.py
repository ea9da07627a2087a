"""Where a model goes wrong: the classes that it confuses, and the columns that err."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.codes.matrix_decoder import MatrixDecoder
from dask_ecoc.codes.word_decoder import WordDecoder
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.classes import UNKNOWN, Classes
from dask_ecoc.parts import Batch, Part, apply_parts
from dask_ecoc.recipes.grouped.decoder import GroupDecoder

_KEPT_PAIRS = 100_000  # at each merge; only beyond this can a count come out too low
_LISTED_PAIRS = 20
_EXAMPLE_LENGTH = 100


def confusions(truth: Array, answers: Array, examples: pa.Array) -> pa.Table:
    """Each pair of a true class and a wrong first answer, with its count and its first and last example."""
    short = pc.utf8_slice_codeunits(examples, 0, _EXAMPLE_LENGTH)
    rows = pa.table(
        {"truth": truth, "answer": answers, "rows": np.ones(len(truth), int), "first": short, "last": short}
    )
    return merge_confusions([rows.filter((truth != answers) & (truth != UNKNOWN))])


def merge_confusions(tables: Sequence[pa.Table]) -> pa.Table:
    """The commonest pairs first."""
    pairs = pa.concat_tables(tables).group_by(["truth", "answer"], use_threads=False)
    merged = pairs.aggregate([("rows", "sum"), ("first", "first"), ("last", "last")])
    merged = merged.rename_columns([name.partition("_")[0] for name in merged.column_names])
    return merged.sort_by([("rows", "descending"), ("truth", "ascending"), ("answer", "ascending")])[:_KEPT_PAIRS]


def commonest_confusions(pairs: pa.Table, classes: Classes) -> list[dict[str, Any]]:
    return [
        {
            "label": classes.labels[pair["truth"]].as_py(),
            "predicted": classes.labels[pair["answer"]].as_py(),
            "rows": pair["rows"],
            "examples": [each for each in dict.fromkeys([pair["first"], pair["last"]]) if each],
        }
        for pair in pairs[:_LISTED_PAIRS].to_pylist()
    ]


def column_tally(parts: list[Part], batch: Batch, truth: Array) -> Array:
    """2 by columns: the rows whose class has a sign in the column, and those whose output has the other sign.

    It has no columns if the model's decoder has no fixed codewords.
    """
    for place, part in enumerate(parts):
        if isinstance(part, GroupDecoder | MatrixDecoder | WordDecoder):
            known = truth != UNKNOWN
            words, outputs = part.words_of(truth[known]), apply_parts(parts[:place], batch).outputs[known]
            if isinstance(part, GroupDecoder):  # each segment's outputs are padded
                outputs = np.hstack([each[:, : len(part.masks)] for each in np.hsplit(outputs, part.messages.shape[1])])
            return np.array([(words != 0).sum(axis=0), ((words != 0) & (words * outputs <= 0)).sum(axis=0)])
    return np.zeros((2, 0), int)
