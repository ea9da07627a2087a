from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp

from dask_ecoc.dataset.data import take_census
from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.row_files import write_part
from dask_ecoc.dataset.shards import Origin
from dask_ecoc.features.census import Census
from dask_ecoc.features.style import TextStyle
from dask_ecoc.model.kinds import load_part
from dask_ecoc.parts import Batch, apply_parts
from dask_ecoc.readers.rows import rows_table
from dask_ecoc.settings.learning import Settings
from dask_ecoc.storage.work import Work
from tests.training import prepared

RNG = np.random.default_rng(0)
NUMBERS = RNG.integers(-3, 9, size=(1000, 120)).astype(np.float32)  # whole, so that narrowing loses nothing
NUMBERS[RNG.random(NUMBERS.shape) < 0.01] = np.nan
NUMBERS[:, 50] = 0
NUMBERS[0, 50] = 5  # in a row of weight 0
LABELS = np.arange(1000) % 7
WEIGHTS = np.arange(1000) % 5
FEATURES = {
    "numbers": {"dense": NUMBERS},
    "entries": {"sparse": sp.csr_array(NUMBERS)},
    "both": {"dense": NUMBERS[:, :9], "sparse": sp.csr_array(NUMBERS[:, 9:])},
}


def both_forms(runner, table):
    return [write_part(Work(f"{runner.work}/{narrow}"), table, narrow) for narrow in (False, True)]


def surveyed(runner, part):
    return load_part(prepared(runner, Parsed([part], True), Settings()).features.part)


@pytest.mark.parametrize("kind", FEATURES)
def test_a_narrow_part_gives_the_rows_census_and_features_of_an_exact_one(runner, kind):
    exact, narrow = both_forms(runner, rows_table(LABELS, weights=WEIGHTS, **FEATURES[kind]))
    assert narrow.narrow.size < 0.4 * NUMBERS.nbytes and narrow.file.size < 40 * len(NUMBERS)
    for name in exact.read().column_names:
        np.testing.assert_equal(narrow.read()[name].to_pylist(), exact.read()[name].to_pylist())

    expected = Census.of(exact.read_weighted(), TextStyle())
    found = narrow.read_census(TextStyle())[1]
    assert (found.rows, found.values, found.whole) == (expected.rows, expected.values, expected.whole)
    assert dict(zip(found.keys, found.frequencies)) == dict(zip(expected.keys, expected.frequencies))
    featuriser = surveyed(runner, exact)
    np.testing.assert_equal(surveyed(runner, narrow).fields(), featuriser.fields())

    features = apply_parts([featuriser], Batch(exact.read())).features
    places = np.arange(0, 1000, 3)
    for part in (exact, narrow):
        origin = Origin(part, featuriser.save(Work(runner.work)))
        np.testing.assert_array_equal(origin.features(places), features[places])


def test_hashed_indices_find_their_columns_in_either_form(runner):
    table = rows_table(LABELS, **FEATURES["both"])
    indices = table["indices"].combine_chunks()
    hashed = RNG.integers(-(2**63), 2**63 - 1, size=120)[indices.values.to_numpy()]
    place = table.column_names.index("indices")
    table = table.set_column(place, "indices", pa.ListArray.from_arrays(indices.offsets, hashed))
    featuriser = surveyed(runner, both_forms(runner, table)[0])
    features = apply_parts([featuriser], Batch(table)).features
    for part in both_forms(runner, table):
        np.testing.assert_equal(surveyed(runner, part).fields(), featuriser.fields())
        np.testing.assert_array_equal(apply_parts([featuriser], Batch(part.read())).features, features)
        origin = Origin(part, featuriser.save(Work(runner.work)))
        np.testing.assert_array_equal(origin.features(np.arange(1000)), features)


def test_sparse_rows_are_never_narrowed(runner):
    rows = sp.random_array((4000, 2000), density=0.02, random_state=0)
    assert both_forms(runner, rows_table(np.arange(4000), sparse=rows))[1].narrow is None


def test_rows_are_drawn_by_their_exact_numbers_even_if_their_ids_repeat(runner):
    ids = [None if row % 3 == 0 else str(min(row, 500)) for row in range(1000)]
    parts = both_forms(runner, rows_table(LABELS, dense=RNG.normal(size=(1000, 80)), ids=ids))
    exact, narrow = (take_census(runner, Parsed([part])).rows.parts[0] for part in parts)
    assert narrow == replace(parts[1], file=narrow.file) and narrow.narrow
    assert narrow.read()["draw"] == exact.read()["draw"] != parts[0].read()["draw"]
