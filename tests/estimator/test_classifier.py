import pickle
import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from dask.utils import key_split
from distributed import get_task_stream
from sklearn.datasets import load_digits, load_iris, make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import dask_ecoc
from dask_ecoc import ECOCClassifier, InputError
from tests.catalogue import catalogue, write_tsv

LABELS, TEXTS = map(list, zip(*catalogue(60, 6)))
TEST_LABELS, TEST_TEXTS = map(list, zip(*catalogue(60, 1, seed=1)))
POINTS, BLOBS = make_blobs(600, 8, centers=12, random_state=0)

_REPEATED = "a row and its repeats are held out, ordered and counted differently from one row of that weight"
EXCEPTIONS = {f"check_sample_weight_equivalence_on_{kind}_data": _REPEATED for kind in ("dense", "sparse")}


@parametrize_with_checks([ECOCClassifier()], expected_failed_checks=lambda _: EXCEPTIONS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_column_names_are_checked_as_scikit_learn_does():
    check_dataframe_column_names_consistency("ECOCClassifier", ECOCClassifier())


@pytest.fixture(scope="module")
def on_text():
    return ECOCClassifier().fit(TEXTS, LABELS)


def test_the_three_kinds_of_prediction_agree(on_text):
    labels, probabilities = on_text.predict_top_k(TEST_TEXTS, 5)
    table = on_text.predict_proba(TEST_TEXTS)
    assert on_text.score(TEST_TEXTS, TEST_LABELS) > 0.9
    assert (labels.shape, table.shape) == ((60, 5), (60, 60))
    assert labels[:, 0].tolist() == on_text.predict(TEST_TEXTS).tolist() == on_text.classes_[table.argmax(1)].tolist()
    np.testing.assert_allclose(table.sum(axis=1), 1)
    np.testing.assert_allclose(np.sort(table)[:, :-6:-1], probabilities, atol=0.05)
    assert on_text.predict_top_k(TEST_TEXTS, 1000).labels.shape == (60, 60)


@pytest.mark.parametrize("held", [tuple, np.array, pd.Series, lambda texts: np.array(texts, np.dtypes.StringDType())])
def test_text_in_any_container(on_text, held):
    assert on_text.predict(held(TEST_TEXTS)).tolist() == on_text.predict(TEST_TEXTS).tolist()


def test_it_is_the_command_lines_pipeline(on_text, ecoc, scheduler, tmp_path):
    rows = write_tsv(tmp_path / "rows.tsv", zip(LABELS, TEXTS))
    ecoc("train", rows, "--out", tmp_path / "trained", "--scheduler", scheduler)
    on_text.save(tmp_path / "saved")
    expected = on_text.predict_top_k(TEST_TEXTS)
    for same in (
        ECOCClassifier.load(tmp_path / "saved").predict_top_k(TEST_TEXTS),
        ECOCClassifier.load(tmp_path / "trained").predict_top_k(TEST_TEXTS),
        dask_ecoc.load(tmp_path / "saved").predict(TEST_TEXTS),
        pickle.loads(pickle.dumps(on_text)).predict_top_k(TEST_TEXTS),
    ):
        assert same.labels.tolist() == expected.labels.tolist()
        np.testing.assert_allclose(same.probabilities, expected.probabilities, atol=1e-6)
    assert "top-1" in ecoc("evaluate", tmp_path / "saved", rows).stdout


def test_integer_labels_keep_their_type_and_order_through_a_save(tmp_path):
    labels = np.array([2**62 + 1, 2**62, -3, *range(5, 14)])[BLOBS]
    ECOCClassifier(random_state=3, class_balance=1.0).fit(POINTS, labels).save(tmp_path / "model")
    loaded = ECOCClassifier.load(tmp_path / "model")
    assert loaded.classes_.tolist() == sorted(set(labels.tolist()))
    assert (loaded.classes_[loaded.predict_proba(POINTS).argmax(axis=1)] == labels).mean() > 0.95
    assert loaded.get_params() == ECOCClassifier(random_state=3, class_balance=1.0).get_params()


def test_sparse_and_dense_rows_are_interchangeable():
    for fitted_on in (POINTS, sp.csr_array(POINTS)):
        classifier = ECOCClassifier().fit(fitted_on, BLOBS)
        assert classifier.predict(POINTS).tolist() == classifier.predict(sp.coo_matrix(POINTS)).tolist()
        assert classifier.score(POINTS, BLOBS) > 0.95


def test_a_frame_of_mixed_columns_gives_a_model_for_files_with_them(ecoc, tmp_path):
    """No one column tells the class."""
    word, colour, size = np.indices((2, 2, 2)).reshape(3, -1).repeat(40, axis=1)
    frame = pd.DataFrame(
        {
            "title": [f"{('pan', 'lid')[each]} {n % 7}" for n, each in enumerate(word)],
            "colour": pd.Categorical(np.array(["red", "blue"])[colour]),
            "size": 10 + 20 * size + np.random.default_rng(0).random(len(size)),
        }
    )
    labels = 4 * word + 2 * colour + size
    classifier = ECOCClassifier().fit(frame, labels)
    assert classifier.score(frame, labels) > 0.95
    classifier.save(tmp_path / "model")
    reordered = frame[["size", "colour", "title"]].assign(other=1)
    reordered.to_csv(tmp_path / "rows.csv")
    ecoc("predict", tmp_path / "model", tmp_path / "rows.csv", "--out", tmp_path / "out.csv")
    expected = classifier.predict(frame).tolist()
    assert pd.read_csv(tmp_path / "out.csv")["label_1"].tolist() == expected
    assert ECOCClassifier.load(tmp_path / "model").predict(reordered).tolist() == expected
    with pytest.raises(InputError, match="no column 'size'"):
        dask_ecoc.load(tmp_path / "model").predict(frame.drop(columns="size"))


@pytest.mark.parametrize("recipe", ["grouped", "bch"])
@pytest.mark.parametrize("kind", ["text", "dense"])
def test_weights_decide_between_conflicting_rows(kind, recipe):
    rng, truth = np.random.default_rng(0), np.arange(900) % 3
    rows = [f"{('pan', 'lid', 'wok')[each]} {rng.integers(10**6)}" for each in truth]
    if kind == "dense":
        rows = rng.normal(size=(900, 3)) + 8 * np.eye(3)[truth]
    shifted = np.arange(600) < 300
    for heavy in (0, 1):
        weights = np.where(shifted == heavy, 20, 1)
        classifier = ECOCClassifier(recipe=recipe).fit(rows[:600], (truth[:600] + shifted) % 3, sample_weight=weights)
        assert classifier.score(rows[600:], (truth[600:] + heavy) % 3) > 0.9


def test_repeated_rows_with_some_wrong_labels_get_their_usual_label():
    texts, truth = ["pan 0", "lid 0", "wok 0"], np.arange(600) % 3
    wrong = np.random.default_rng(0).random(600) < 0.2
    assert ECOCClassifier().fit(texts * 200, (truth + wrong) % 3).predict(texts).tolist() == [0, 1, 2]


def test_too_many_classes(monkeypatch):
    monkeypatch.setattr("dask_ecoc.dataset.census.MAX_CLASSES", 11)
    with pytest.raises(InputError, match="12 classes; the limit is 11"):
        ECOCClassifier().fit(POINTS, BLOBS)


def test_a_class_of_no_weight_has_no_probability():
    table = ECOCClassifier().fit(POINTS, BLOBS, sample_weight=BLOBS != 2).predict_proba(POINTS)
    assert table.shape == (600, 12)
    assert not table[:, 2].any()


def test_in_a_pipeline_and_a_grid_search():
    pipeline = make_pipeline(TfidfVectorizer(analyzer="char", ngram_range=(3, 3)), ECOCClassifier())
    search = GridSearchCV(pipeline, {"ecocclassifier__recipe": ["grouped", "bch"]}, cv=2, error_score="raise")
    assert search.fit(TEXTS, LABELS).score(TEST_TEXTS, TEST_LABELS) > 0.9


def test_switching_from_output_code_classifier_is_a_change_of_import(tmp_path):
    rows, labels = load_digits(return_X_y=True)
    theirs, ours = (
        kind(LogisticRegression(max_iter=1000), code_size=1.5, random_state=0).fit(rows[:900] / 16, labels[:900])
        for kind in (OutputCodeClassifier, ECOCClassifier)
    )
    assert ours.score(rows[900:] / 16, labels[900:]) > theirs.score(rows[900:] / 16, labels[900:]) - 0.02
    ours.save(tmp_path / "model")
    assert ECOCClassifier.load(tmp_path / "model").recipe == "bch"


def test_an_estimator_gets_dense_features_as_they_are():
    counts, labels = load_digits(return_X_y=True)
    theirs, ours = (
        kind(MultinomialNB(), code_size=1.5, random_state=0).fit(counts, labels).score(counts, labels)
        for kind in (OutputCodeClassifier, ECOCClassifier)
    )
    assert ours > theirs - 0.05


def test_object_columns_are_what_their_values_are():
    frame = pd.DataFrame({"vector": list(POINTS[:, 1:]), "number": POINTS[:, 0].astype(object)})
    assert ECOCClassifier().fit(frame, BLOBS).score(frame + 1e-3, BLOBS) > 0.95


def test_an_estimator_that_needs_pickle_is_pickled_but_not_saved(tmp_path):
    rows, labels = load_iris(return_X_y=True)
    classifier = ECOCClassifier(DecisionTreeClassifier(), code_size=2).fit(rows, labels)
    assert pickle.loads(pickle.dumps(classifier)).score(rows, labels) > 0.95
    with pytest.raises(InputError, match="pickle"):
        classifier.save(tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"recipe": "tree"}, "recipe"),
        ({"code_size": 0}, "code_size"),
        ({"code_size": 2, "recipe": "grouped"}, "code_size applies to the bch recipe only"),
        ({"loss": "hinge"}, "bch recipe only"),
        ({"recipe": "grouped", "estimator": LogisticRegression()}, "bch recipe only"),
    ],
)
def test_bad_settings(options, phrase):
    with pytest.raises(InputError, match=phrase):
        ECOCClassifier(**options).fit(POINTS, BLOBS)


@pytest.mark.parametrize("labels", [BLOBS, da.from_array(BLOBS, chunks=170)], ids=["numpy", "dask"])
def test_dask_arrays_without_a_cluster(labels, tmp_path):
    rows = da.from_array(POINTS, chunks=(250, 3))
    classifier = ECOCClassifier(work=tmp_path).fit(rows, labels, sample_weight=np.ones(600))
    predicted, (top, _) = classifier.predict(rows), classifier.predict_top_k(rows, 3)
    assert (predicted.chunks, top.shape) == (((250, 250, 100),), (600, 3))
    assert predicted.compute().tolist() == classifier.predict(POINTS).tolist()
    np.testing.assert_allclose(classifier.predict_proba(rows).compute(), classifier.predict_proba(POINTS), atol=1e-5)
    assert classifier.score(rows, labels) > 0.95
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("estimator", ["tree", LogisticRegression, make_pipeline(FunctionTransformer(lambda x: x))])
def test_an_estimator_that_no_task_could_fit_is_refused(estimator):
    with pytest.raises(InputError, match="estimator must be"):
        ECOCClassifier(estimator).fit(*load_iris(return_X_y=True))


def test_an_estimator_that_workers_cannot_import_is_named(client, monkeypatch):
    own = type("Own", (LogisticRegression,), {"__module__": "__main__"})
    monkeypatch.setattr(sys.modules["__main__"], "Own", own, raising=False)
    with client.as_current(), pytest.raises(InputError, match=r"cannot import __main__\.Own"):
        ECOCClassifier(own()).fit(*load_iris(return_X_y=True))


def test_dask_frames_train_on_the_current_client(client):
    frame = dd.from_pandas(pd.DataFrame({"label": LABELS, "text": TEXTS, "weight": 1.0}), npartitions=4)
    frame = frame[frame.label >= "c00020"]  # which empties a partition
    with client.as_current(), get_task_stream(client) as stream:
        classifier = ECOCClassifier().fit(frame[["text"]], frame.label, sample_weight=frame.weight)
        predicted = classifier.predict(frame[["text"]]).compute(scheduler=client)
    assert {"parse", "train"} <= {key_split(task["key"]).partition("-")[0] for task in stream.data}
    assert (predicted == LABELS[120:]).mean() > 0.95


def test_a_dask_series_of_text_with_labels_in_memory():
    texts = dd.from_pandas(pd.Series(TEXTS), npartitions=3)
    assert ECOCClassifier().fit(texts, LABELS).score(TEST_TEXTS, TEST_LABELS) > 0.9
    with pytest.raises(InputError, match="360 rows but 359"):
        ECOCClassifier().fit(texts, LABELS[1:])


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from dask_ecoc import ECOCClassifier\n"
        "print(*ECOCClassifier().fit(['steel pan', 'glass lid'] * 3, ['pans', 'lids'] * 3).predict(['a pan']))\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("pans\n", "")
