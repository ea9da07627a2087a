"""Frames, series and labels in memory, of pandas, polars and Arrow."""

import subprocess
import sys
import uuid

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import dask_ecoc
from dask_ecoc import ECOCClassifier, InputError
from tests.estimator.samples import CLASSES, MEASURES, products

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROWS = products(80)
LABELS = ROWS.label.tolist()
MIXED = ROWS.set_index("sku")[["text", *MEASURES]].assign(shop=pd.Categorical(ROWS.shop.astype(str)))
FRAMES = {
    "pandas": lambda frame: frame,
    "nullable pandas": lambda frame: frame.convert_dtypes(),
    "Arrow-backed pandas": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "Arrow table": pa.Table.from_pandas,
    "Arrow batch": pa.RecordBatch.from_pandas,
    "Arrow stream": lambda frame: pa.Table.from_pandas(frame).to_reader(max_chunksize=30),
}


def saved(classifier, folder):
    classifier.save(folder / "model")
    return dask_ecoc.load(folder / "model")


@pytest.fixture(scope="module")
def on_text():
    return ECOCClassifier().fit(ROWS.text, LABELS)


@pytest.fixture(scope="module")
def on_mixed():
    return ECOCClassifier().fit(MIXED, LABELS)


@pytest.fixture(scope="module")
def on_measures():
    return ECOCClassifier().fit(ROWS[MEASURES], LABELS)


@pytest.mark.parametrize("kind", FRAMES)
def test_every_frame_gives_the_same_model_and_its_index_is_no_feature(on_mixed, kind):
    classifier = ECOCClassifier().fit(FRAMES[kind](MIXED), LABELS)
    assert classifier.feature_names_in_.tolist() == ["text", *MEASURES, "shop"]
    np.testing.assert_array_equal(classifier.predict_proba(FRAMES[kind](MIXED)), on_mixed.predict_proba(MIXED))


@pytest.mark.parametrize("kind", FRAMES)
def test_columns_are_found_by_name(on_measures, kind, tmp_path):
    reordered = ROWS[["depth", "shop", "width", "height"]]
    model = saved(on_measures, tmp_path)
    assert model.predict(FRAMES[kind](reordered)).labels[:, 0].tolist() == LABELS
    assert ECOCClassifier.load(tmp_path / "model").score(FRAMES[kind](reordered), LABELS) == 1
    with pytest.raises(InputError, match="no column 'width'"):
        model.predict(FRAMES[kind](reordered.drop(columns="width")))
    with pytest.raises(ValueError, match="same order"):
        on_measures.predict(FRAMES[kind](reordered.drop(columns="shop")))


def test_a_loaded_model_answers_a_dask_frame_lazily(on_measures, tmp_path):
    frame = dd.from_pandas(ROWS[["depth", "width", "height"]], npartitions=2)
    assert saved(on_measures, tmp_path).predict(frame).labels[:, 0].compute().tolist() == LABELS


def test_a_column_that_is_there_twice_is_refused(on_measures, tmp_path):
    twice = ROWS[[*MEASURES, "width"]]
    with pytest.raises(InputError, match="same name"):
        saved(on_measures, tmp_path).predict(twice)
    with pytest.raises(InputError, match="same name"):
        ECOCClassifier().fit(twice, LABELS)


@pytest.mark.parametrize("series", [pd.Series, pl.Series, pa.array], ids=["pandas", "polars", "Arrow"])
def test_series_of_texts_vectors_labels_and_weights(series):
    for rows in (ROWS.text.tolist(), ROWS[MEASURES].to_numpy().tolist()):
        labelled = series(rows), series(LABELS), series([2.0] * len(rows))
        assert ECOCClassifier().fit(*labelled).score(*labelled) == 1


def test_arrow_views_tensors_and_uuids():
    ids = [uuid.uuid5(uuid.NAMESPACE_OID, label) for label in LABELS]
    table = pa.table(
        {
            "text": pa.array(ROWS.text.tolist(), pa.string_view()),
            "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ascontiguousarray(ROWS[MEASURES])),
        }
    )
    labels = pa.array([each.bytes for each in ids], pa.uuid())
    for rows in (table, table["text"], table["tensor"]):
        assert ECOCClassifier().fit(rows, labels).predict(rows).tolist() == list(map(str, ids))


@pytest.mark.parametrize(
    "texts",
    [
        [None],
        [float("nan"), "vented cover"],
        [pd.NA, "vented cover"],
        np.array([np.nan, "vented cover"], object),
        pd.Series([np.nan]),
        pd.Series([None, "vented cover"], dtype="category"),
        pl.Series([None, "vented cover"]),
        pa.array([None]),
    ],
    ids=type,
)
def test_a_missing_text_is_an_empty_one(on_text, texts, tmp_path):
    expected = on_text.predict_top_k(["", "vented cover"][: len(texts)]).probabilities
    np.testing.assert_array_equal(on_text.predict_top_k(texts).probabilities, expected)
    np.testing.assert_array_equal(saved(on_text, tmp_path).predict(texts).probabilities, expected)


def test_no_rows_get_no_answers(on_text, on_mixed):
    assert on_text.predict([]).shape == on_mixed.predict(pl.from_pandas(MIXED[:0])).shape == (0,)


@pytest.mark.parametrize(
    "labels",
    [
        [*LABELS[:-1], float("nan")],
        [*LABELS[:-1], None],
        [*range(79), pd.NA],
        np.array([*LABELS[:-1], np.nan], object),
        np.ma.masked_equal(np.arange(80), 79),
        pd.Series([*LABELS[:-1], pd.NA], dtype="string"),
        pd.Series([*LABELS[:-1], None], dtype="category"),
        pd.Series([*range(79), None], dtype="Int64"),
        pl.Series([*map(float, range(79)), float("nan")]),
        pa.array([True] * 79 + [None]),
    ],
    ids=type,
)
def test_a_missing_label_is_refused(on_text, labels):
    for method in (ECOCClassifier().fit, on_text.score):
        with pytest.raises(InputError, match="row 79: the label is missing"):
            method(ROWS.text, labels)


LABEL_KINDS = {
    "nullable": (ROWS.number + 2**60).astype("Int64"),
    "categorical": (ROWS.number + 101).astype("category"),
    "Arrow-backed": ROWS.number.astype("int8[pyarrow]"),
    "objects": ROWS.number.astype(object),
    "boolean": (ROWS.number > 1).astype("boolean"),
    "unsigned": pl.Series([2**64 - 1 - number for number in ROWS.number], dtype=pl.UInt64),
    "beyond 64 bits": [(number - 1) * 2**70 + 1 for number in ROWS.number],
    "enum": pl.Series(LABELS, dtype=pl.Enum([*CLASSES, "unused"])),
}


@pytest.mark.parametrize("kind", LABEL_KINDS)
def test_labels_come_back_in_their_kind(kind, tmp_path):
    labels = LABEL_KINDS[kind]
    expected = repr(labels if isinstance(labels, list) else labels.to_list())
    classifier = ECOCClassifier().fit(ROWS.text, labels)
    assert repr(classifier.predict(ROWS.text).tolist()) == expected
    assert repr(saved(classifier, tmp_path).predict(ROWS.text).labels[:, 0].tolist()) == expected
    assert ECOCClassifier.load(tmp_path / "model").score(ROWS.text, labels) == 1


def test_score_refuses_labels_of_another_kind(on_text):
    with pytest.raises(InputError, match="another kind"):
        on_text.score(ROWS.text, ROWS.number)


@pytest.mark.parametrize(
    ("rows", "phrase"),
    [
        (pl.from_pandas(ROWS[["text"]]).lazy(), r"LazyFrame.*collect\(\)"),
        ({"text": ROWS.text}, "not a dict"),
        (set(ROWS.text), "not a set"),
        (iter(ROWS.text.tolist()), "not a list_iterator"),
        ("rows.csv", "not a single string"),
        (None, "not a NoneType"),
    ],
    ids=type,
)
def test_what_is_not_rows_is_refused(on_text, rows, phrase, tmp_path):
    for method in (lambda X: ECOCClassifier().fit(X, LABELS), on_text.predict, saved(on_text, tmp_path).predict):
        with pytest.raises(InputError, match=phrase):
            method(rows)


def test_neither_pandas_nor_polars_is_needed():
    script = """
import sys

class Absent:
    def find_spec(self, name, *_):
        if name in ("pandas", "polars"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent())
import dask.array as da, numpy as np, pyarrow as pa
from dask_ecoc import ECOCClassifier

table = pa.table({"text": ["steel pan", "glass lid"] * 3, "label": [1, 2] * 3})
print(ECOCClassifier().fit(table.select(["text"]), table["label"]).score(table.select(["text"]), table["label"]))
rows = da.from_array(np.eye(2).repeat(20, axis=0), chunks=10)
print(ECOCClassifier().fit(rows, rows[:, 0]).score(rows, rows[:, 0]))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "1.0\n1.0\n"


GAPS = ROWS[MEASURES].assign(height=ROWS.height.mask(ROWS.index % 20 == 5))
WITH_GAPS = {
    "pandas": GAPS,
    "nullable pandas": GAPS.convert_dtypes(),
    "polars": pl.from_pandas(GAPS),
    "Dask": dd.from_pandas(GAPS, npartitions=2),
    "array": GAPS.to_numpy(),
    "array with NA": GAPS.convert_dtypes().to_numpy(),
    "masked array": np.ma.masked_equal(GAPS.fillna(-1e9).to_numpy(), -1e9),
}


@pytest.mark.parametrize("kind", WITH_GAPS)
def test_missing_numbers_are_counted_and_get_answers(kind, tmp_path):
    rows = WITH_GAPS[kind]
    with pytest.warns(UserWarning, match="4 .*missing"):
        classifier = ECOCClassifier().fit(rows, LABELS)
    assert classifier.score(rows, LABELS) > 0.95
    np.testing.assert_equal(
        *map(np.asarray, [saved(classifier, tmp_path).predict(rows).labels[:, 0], classifier.predict(rows)])
    )


def test_a_column_of_nothing_but_missing_numbers_gets_answers(on_measures):
    assert on_measures.predict(ROWS[MEASURES].assign(height=None)).tolist() == (
        on_measures.predict(ROWS[MEASURES].assign(height=np.nan)).tolist()
    )


def test_infinity_is_refused(on_measures):
    rows = GAPS.fillna(np.inf)
    with pytest.raises(InputError, match=r"row 5: column 'height'.* inf"):
        on_measures.predict(pl.from_pandas(rows))
    with pytest.raises(ValueError, match="infinity"):
        ECOCClassifier().fit(rows.to_numpy(), LABELS)


@pytest.mark.parametrize("kind", ["pandas", "polars", "Arrow table"])
def test_a_model_of_one_text_picks_its_column(kind, tmp_path):
    right, wrong = ROWS.text.tolist(), ROWS.text.tolist()[::-1]
    named = ECOCClassifier().fit(pd.Series(right, name="title"), LABELS)
    unnamed = ECOCClassifier().fit(right, LABELS)
    for classifier, columns in (
        (named, {"text": wrong, "Title": right}),
        (named, {"note": wrong, "text": right}),
        (unnamed, {"note": wrong, "text": right}),
        (unnamed, {"shop": ROWS.shop, "name": right}),
    ):
        frame = FRAMES[kind](pd.DataFrame(columns))
        assert saved(classifier, tmp_path).predict(frame).labels[:, 0].tolist() == LABELS
        assert classifier.score(frame, LABELS) == ECOCClassifier.load(tmp_path / "model").score(frame, LABELS) == 1
    with pytest.raises(InputError, match="no column 'title' and 2 other columns of text"):
        named.predict(FRAMES[kind](pd.DataFrame({"note": wrong, "name": right})))


@pytest.mark.parametrize("numbers", [[0, 1, 2], [2, 0, 1], [7, 5, 6], None])
def test_numbered_columns_in_another_order_are_refused(numbers, tmp_path):
    rows = pd.DataFrame(ROWS[MEASURES].to_numpy(), columns=numbers)
    classifier = ECOCClassifier().fit(rows if numbers else rows.to_numpy(), LABELS)
    model = saved(classifier, tmp_path)
    for same in (rows, rows.to_numpy(), rows.set_axis([10, 11, 12], axis=1)):
        assert classifier.predict(same).tolist() == model.predict(same).labels[:, 0].tolist() == LABELS
    backwards = rows.iloc[:, ::-1]
    for predict in (classifier.predict, model.predict, ECOCClassifier.load(tmp_path / "model").predict):
        for other in (backwards, dd.from_pandas(backwards, npartitions=2)):
            with pytest.raises(InputError, match="same order"):
                predict(other)


def test_objects_in_a_dask_frame_get_the_roles_that_they_have_in_pandas():
    tokens = [text.split() if row >= 40 else [] for row, text in enumerate(ROWS.text)]
    rows = pd.DataFrame({"vector": list(ROWS[MEASURES].to_numpy()), "tokens": tokens, "text": ROWS.text.astype(object)})
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(rows, npartitions=2)
        for start in (0, 40):  # the second leaves the first block empty
            classifier = ECOCClassifier().fit(frame[frame.index.to_series() >= start], LABELS[start:])
            assert classifier._facts["input"] == ECOCClassifier().fit(rows, LABELS)._facts["input"]
            assert classifier.score(frame, LABELS) == 1


def test_intervals_are_categories():
    bins = pd.cut(ROWS.number, [-1, 0, 1, 2, 3])
    rows = pd.DataFrame({"bin": bins})
    classifier = ECOCClassifier().fit(rows, LABELS)
    plain = rows.astype(pd.IntervalDtype(float, "right"))
    for same in (rows, plain, pa.Table.from_pandas(rows), dd.from_pandas(rows, npartitions=2)):
        assert classifier.score(same, LABELS) == 1
    assert len(classifier.predict(rows.where(ROWS.number > 0, axis=0))) == len(rows)
    assert ECOCClassifier().fit(bins, LABELS).score(bins, LABELS) == 1
    assert ECOCClassifier().fit(ROWS.text, bins).classes_.tolist() == ["(-1, 0]", "(0, 1]", "(1, 2]", "(2, 3]"]
