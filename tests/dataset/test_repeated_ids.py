"""An id decides a row's draw only if it names that row alone."""

import numpy as np
import pytest
import xxhash

from dask_ecoc.dataset import shuffle
from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.repeated_ids import without_repeated_ids
from dask_ecoc.readers.rows import rows_table
from dask_ecoc.settings.learning import Settings
from dask_ecoc.storage.packing import read_table
from tests.training import parsed_table, prepared

ROWS = 600
LABELS = [f"c{row % 20}" for row in range(ROWS)]
VECTORS = np.random.default_rng(0).normal(size=(ROWS, 8))
DISTINCT = [f"r{row}" for row in range(ROWS)]
USELESS = {
    "empty": [""] * ROWS,
    "white space": [" \t\u00a0"[row % 3] * row for row in range(ROWS)],
    "one": ["shop"] * ROWS,
    "a few": [f"shop {row % 3}" for row in range(ROWS)],
    "the label": LABELS,
    "numbered within each part": [str(row % 200) for row in range(ROWS)],
}


def in_three_parts(runner, ids):
    table = rows_table(LABELS, dense=VECTORS, ids=ids)
    return Parsed([parsed_table(runner, table.slice(first, 200)).parts[0] for first in range(0, ROWS, 200)])


def draws(rows):
    return [draw for part in rows.parts for draw in read_table(part.file)["draw"].to_pylist()]


@pytest.mark.parametrize("kind", USELESS)
def test_dense_validation_has_the_rows_that_it_would_have_without_ids(runner, kind):
    def validation(ids):
        shards = prepared(runner, in_three_parts(runner, ids), Settings()).validation
        return sorted(value for shard in shards for value in shard.read().features[:, 0])

    assert len(validation(None)) > 100
    assert validation(USELESS[kind]) == validation(None)


def test_distinct_ids_keep_their_draws_and_parts_beside_blank_and_repeated_ones(runner, monkeypatch):
    monkeypatch.setattr(shuffle, "_BUCKET_ROWS", 100)
    rows = in_three_parts(runner, DISTINCT[:300] + ["", None] * 50 + ["r299", "twice"] * 100)
    settled = Parsed(without_repeated_ids(runner, rows.parts))
    assert settled.parts[0] == rows.parts[0]
    assert draws(settled)[:299] == [xxhash.xxh3_64_intdigest(each.encode()) % 2**32 for each in DISTINCT[:299]]
    assert draws(settled)[299:] == draws(in_three_parts(runner, None))[299:]
