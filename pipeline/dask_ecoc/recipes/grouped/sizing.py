"""The shape of the grouped recipe's code, and its memory, from the shape of the data."""

from dataclasses import dataclass
from math import log2
from typing import Self

import numpy as np

from dask_ecoc.codes.bch import message_bits
from dask_ecoc.dataset.data import Shape
from dask_ecoc.learners.linear import padded
from dask_ecoc.recipes.grouped.objective import Objective, objective_of
from dask_ecoc.recipes.grouped.vectors import vector_need
from dask_ecoc.recipes.shared.sizing import block_bytes, profile_entries, sparse_shard_bytes
from dask_ecoc.runtime.room import Need
from dask_ecoc.scoring.packed import CLASS_BYTES
from dask_ecoc.settings.learning import Settings

_SEGMENTS, _COLUMNS = 8, 63  # many narrow segments are as accurate as a few wide ones of twice the size
_GROUP_SIZE = 96
_LEAST_GROUP_BITS = 8
_MOST_BITS = 11  # a row costs as much as there are words, so beyond this the groups grow instead
_WEIGHTED_FEATURES = (3 << 14, 1 << 17)
_WEIGHTED_FOR_SHORT_ROWS = (5 << 14, 1 << 17)  # such a row has few features to spare, and more cost it little time
_SHORT_ROW = 64  # values
_VALUES_A_FEATURE = (100, 600)  # the least that supports a feature's weights, and the most that it needs


@dataclass(frozen=True)
class CodeShape:
    bits: int  # of a group's message
    shares_words: bool  # there are more classes than words
    segments: int
    columns: int  # the most of one segment
    features: int  # the commonest, which have weights; the index and the experts serve the rest

    @classmethod
    def of(cls, shape: Shape, settings: Settings, objective: Objective) -> Self:
        wanted = int(np.clip(round(log2(shape.classes / _GROUP_SIZE)), _LEAST_GROUP_BITS, _MOST_BITS))
        if shape.classes <= 1 << objective.plain_bits:
            wanted = objective.plain_bits
        bits = max(min(message_bits(shape.classes), wanted), 3)
        shares_words = shape.classes > 2**bits
        segments, columns = (_SEGMENTS, _COLUMNS) if shares_words else (1, 2**bits - 1)
        least, most = _VALUES_A_FEATURE
        usual = _WEIGHTED_FOR_SHORT_ROWS if shape.values <= _SHORT_ROW * shape.rows else _WEIGHTED_FEATURES
        features = min(int(np.clip(shape.values // most, *usual)), max(shape.values // least, 1024))
        if shares_words:
            features = min(features, max(int(objective.weighted_share * features), 1024))
        features = features * _SEGMENTS * padded(_COLUMNS) // (segments * padded(columns))  # as many weights in all
        return cls(bits, shares_words, settings.segments or segments, columns, min(features, shape.features))

    @property
    def padded_columns(self) -> int:
        """Of all segments."""
        return self.segments * padded(self.columns)


def grouped_needs(shape: Shape, settings: Settings) -> dict[str, Need]:
    objective = objective_of(shape)
    code = CodeShape.of(shape, settings, objective)
    entries = profile_entries(shape)
    table = (7 if settings.quantise else 16) * entries + 40 * shape.classes
    index = 4 * entries + 4 * shape.features
    shard = sparse_shard_bytes(shape)
    segment = padded(code.columns) * code.features
    scorer = code.padded_columns * code.features * (1 if settings.quantise else 4)
    decoder = code.segments * (24 + 2 * code.segments) * shape.classes
    return ({"vectors": vector_need(shape)} if shape.vector_width else {}) | {
        "profiles": Need(max(block_bytes(shape), table + shard)),
        "index": Need(index + 24 * shape.features + shard),
        "grouping": Need(16 * min(entries, max(1 << 20, 32 * shape.classes))),
        "train": Need(max(5 * segment + shard, 2 * scorer)),
        "rivals": Need(index + objective.rival_shards * shard),
        "calibrate": Need(max(table, index, scorer, decoder) + shard),
        "pack": Need(6 * entries + CLASS_BYTES * shape.classes),
    }
