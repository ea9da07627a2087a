"""Rows of Dask collections keep their labels and weights, or are refused."""

import dask
import dask.array as da
import dask.dataframe as dd
import pandas as pd
import pytest

from dask_ecoc import ECOCClassifier, InputError
from tests.estimator.samples import CLASSES, MEASURES, products

ROWS = products(800)
SHOPS = pd.DataFrame({"shop": range(20), "floor": range(20)})


def merged(frame, **options):
    return frame.merge(dd.from_pandas(SHOPS, npartitions=4), on="shop", **options)


STEPS = {
    "merge": merged,
    "broadcast merge": lambda frame: merged(frame, broadcast=True),
    "set_index": lambda frame: frame.set_index("shop"),
    "sort": lambda frame: frame.sort_values("shop"),
    "shuffle, then sample": lambda frame: frame.shuffle("shop").sample(frac=0.5),
    "merge, then filter": lambda frame: (whole := merged(frame))[whole.floor < 3],
    "unseeded sample": lambda frame: frame.map_partitions(lambda part: part.sample(frac=1)),
    "drop_duplicates": lambda frame: frame.drop_duplicates("sku"),
}


@pytest.fixture(autouse=True)
def racing_threads():
    with dask.config.set(num_workers=4):
        yield


@pytest.fixture
def frame():
    return dd.from_pandas(ROWS, npartitions=8)


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    """It is right on every row, so its score is 1 only if every row has its own label. It takes frames and arrays."""
    folder = tmp_path_factory.mktemp("judge") / "model"
    ECOCClassifier().fit(ROWS[MEASURES], ROWS.number).save(folder)
    return ECOCClassifier.load(folder)


@pytest.mark.parametrize("step", ["merge", "set_index", "sort"])
def test_fit_keeps_rows_with_their_labels(frame, step):
    frame = STEPS[step](frame)
    labels, probabilities = ECOCClassifier().fit(frame.text, frame.label).predict_top_k(ROWS.text, k=1)
    assert labels[:, 0].tolist() == ROWS.label.tolist()
    assert probabilities.mean() > 0.9


@pytest.mark.parametrize("step", STEPS)
def test_columns_of_one_frame_are_paired(judge, frame, step):
    frame = STEPS[step](frame)
    wrong_unless_even = frame.number + frame.sku % 2
    assert judge.score(frame[MEASURES].fillna(0), wrong_unless_even, 1 - frame.sku % 2) == 1


def test_columns_that_dask_would_shuffle_apart_even_in_one_plan(judge, frame):
    frame = merged(frame)
    assert judge.score(frame.drop(columns="number").fillna(0)[MEASURES], frame.rename(columns={"number": "y"}).y) == 1


def test_on_a_cluster(judge, frame, client):
    with client.as_current():
        for step in ("set_index", "merge"):
            moved = STEPS[step](frame)
            assert judge.score(moved[MEASURES], moved.number) == 1
            assert judge.score(moved[MEASURES].values, moved.number) == 1
        with pytest.raises(InputError, match="persist"):
            judge.score(moved[MEASURES], moved.number.compute())
        kept = client.persist(moved)
        assert judge.score(kept[MEASURES], kept.number.compute()) == 1
        assert ECOCClassifier().fit(moved.text, moved.label).score(ROWS.text, ROWS.label) == 1


FORMS = {
    "arrays": lambda frame: (frame[MEASURES].values, frame.number.values),
    "counted arrays": lambda frame: (frame[MEASURES].to_dask_array(True), frame.number.to_dask_array(True)),
    "array and series": lambda frame: (frame[MEASURES].values, frame.number),
    "labels in memory": lambda frame: (frame[MEASURES], frame.number.compute()),
    "rows in memory": lambda frame: (frame[MEASURES].compute(), frame.number),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("step", ["merge", "set_index"])
def test_what_was_shuffled_apart_is_refused_until_persisted(judge, frame, step, form):
    frame = STEPS[step](frame)
    with pytest.raises(InputError, match="persist"):
        ECOCClassifier().fit(*FORMS[form](frame))
    assert judge.score(*FORMS[form](frame.persist())) == 1


@pytest.mark.parametrize("form", ["arrays", "array and series", "labels in memory", "rows in memory"])
def test_parquet_whose_files_dask_groups_by_the_columns_read(judge, frame, form, tmp_path):
    frame.to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    assert judge.score(*FORMS[form](frame[frame.shop > 2])) == 1


def test_an_index_without_ties_fixes_the_order(judge, frame):
    rows = frame.set_index("sku")[MEASURES]
    other = dd.from_pandas(ROWS[["sku", "number"]][::-1].reset_index(drop=True), npartitions=3).set_index("sku")
    assert judge.score(rows, other.number) == 1
    assert judge.score(rows, ROWS.sort_values("sku").number.to_numpy()) == 1


def test_labels_of_another_shuffle_are_refused(frame):
    with pytest.raises(InputError, match="same one"):
        ECOCClassifier().fit(frame.shuffle("shop").text, frame.shuffle("sku").label)


def test_labels_that_are_cut_elsewhere(judge, frame):
    uneven = dd.from_pandas(ROWS.number, npartitions=1).repartition(divisions=[0, 1, 2, 300, 400, 500, 600, 650, 799])
    for labels in (uneven, uneven.repartition(npartitions=3), da.from_array(ROWS.number.to_numpy(), chunks=77)):
        assert judge.score(frame[MEASURES], labels) == 1
    with pytest.raises(InputError, match="800 rows but 799 labels"):
        judge.score(frame[MEASURES], frame.number[frame.sku > 0])


@pytest.mark.parametrize("partitions", [1, 4])
def test_an_index_that_shows_another_order_is_refused(judge, partitions):
    mixed = ROWS.sample(frac=1, random_state=0)
    frame = dd.from_pandas(mixed, npartitions=partitions)  # which sorts by the index
    halves = frame.sample(frac=0.5, random_state=1), frame.sample(frac=0.5, random_state=2)
    for rows, labels in ((frame, mixed), (mixed, frame), halves):
        with pytest.raises(InputError, match="index of X differs"):
            judge.score(rows[MEASURES], labels.number)


def test_an_index_that_only_counts_rows_may_differ(judge, frame):
    some = frame[frame.shop > 5]
    assert judge.score(some[MEASURES].reset_index(drop=True), some.number) == 1
    assert judge.score(some[MEASURES], some.number.compute().reset_index(drop=True)) == 1


def test_labels_keep_their_kind_and_a_missing_one_is_refused():
    rows = ROWS[:80].assign(code=(ROWS.number + 2**60).astype("Int64"), kind=ROWS.label.astype("category"))
    frame = dd.from_pandas(rows, npartitions=2)
    assert ECOCClassifier().fit(frame.text, frame.code).predict(rows.text).tolist() == rows.code.tolist()
    assert ECOCClassifier().fit(frame.text, frame[["kind"]]).classes_.tolist() == CLASSES
    with pytest.raises(InputError, match="block 1: row 3: the label is missing"):
        ECOCClassifier().fit(frame.text, frame.label.where(frame.sku != rows.sku[43]))


def test_collections_that_are_not_rows(frame):
    with pytest.raises(InputError, match="Dask array, frame or series, not a Bag"):
        ECOCClassifier().fit(frame.text.to_bag(), frame.label)
    with pytest.raises(InputError, match="Dask array, frame or series, not a Delayed"):
        ECOCClassifier().fit(frame.text, dask.delayed(ROWS.label))
    with pytest.raises(InputError, match="every sample_weight is zero"):
        ECOCClassifier().fit(frame.text, frame.label, frame.shop * 0)


@pytest.mark.parametrize("row_groups", [False, True])
def test_filtered_parquet_is_paired_by_position_with_labels_filtered_alike(judge, row_groups, tmp_path):
    for number, part in enumerate((ROWS[:50], ROWS[50:500], ROWS[500:])):
        part.to_parquet(tmp_path / f"{number}.parquet", index=False, row_group_size=200)
    frame = dd.read_parquet(tmp_path, split_row_groups=row_groups)  # whose index starts again in each partition
    frame, held = frame[frame.shop > 5], ROWS[ROWS.shop > 5]
    assert judge.score(frame[MEASURES], held.number, held.shop) == 1
    assert judge.score(frame.persist()[MEASURES], held.number) == 1
    assert judge.score(frame[MEASURES], dd.from_pandas(held.number, npartitions=2)) == 1
    assert judge.score(held[MEASURES], frame.number) == 1


def test_rows_that_dask_does_not_move_are_paired_whatever_their_index(judge):
    mixed = ROWS.sample(frac=1, random_state=0)
    renumbered = mixed.reset_index(drop=True)
    assert judge.score(dd.from_pandas(renumbered, npartitions=3)[MEASURES], mixed.number) == 1
    assert judge.score(dd.from_pandas(mixed, npartitions=3, sort=False)[MEASURES], renumbered.number) == 1


def test_labels_from_before_a_persisted_shuffle_or_a_sort_are_refused(judge, frame):
    for moved in (frame.shuffle("shop").persist(), dd.from_pandas(ROWS, npartitions=1).sort_values("shop")):
        with pytest.raises(InputError, match="index of X differs"):
            judge.score(moved[MEASURES], ROWS.number)
