"""Several labels a row, from Python."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.metrics import accuracy_score
from sklearn.preprocessing import MultiLabelBinarizer

from dask_ecoc import ECOCClassifier, InputError
from tests.catalogue import tagged

LISTS, TEXTS = map(list, zip(*tagged(20, 300), ([], "nothing")))
TEST_LISTS, TEST_TEXTS = map(list, zip(*tagged(20, 50, seed=1)))
BINARISER = MultiLabelBinarizer(classes=["absent", *sorted({label for own in LISTS for label in own})]).fit(LISTS)
MARKS, TEST_MARKS = BINARISER.transform(LISTS), BINARISER.transform(TEST_LISTS)


@pytest.fixture(scope="module")
def on_lists():
    with pytest.warns(UserWarning, match="1 of 301 rows have no label"):
        return ECOCClassifier().fit(TEXTS, LISTS)


@pytest.mark.filterwarnings("ignore:1 of 301")
@pytest.mark.parametrize("form", [lambda y: list(map(set, y)), pd.Series, pl.Series, pa.array])
def test_lists_in_any_container(on_lists, form):
    fitted = ECOCClassifier().fit(TEXTS, form(LISTS))
    np.testing.assert_array_equal(fitted.predict_proba(TEST_TEXTS), on_lists.predict_proba(TEST_TEXTS))


def test_answers_for_lists(on_lists, tmp_path):
    answers = on_lists.predict(TEST_TEXTS)
    exact = np.mean([sorted(answer) == labels for answer, labels in zip(answers, TEST_LISTS)])
    assert on_lists.score(TEST_TEXTS, TEST_LISTS) == exact > 0.85
    on_lists.save(tmp_path / "model")
    for restored in ECOCClassifier.load(tmp_path / "model"), pickle.loads(pickle.dumps(on_lists)):
        assert restored.predict(TEST_TEXTS).tolist() == answers.tolist()
    lazy = on_lists.predict(dd.from_pandas(pd.Series(TEST_TEXTS), 2))
    assert lazy.compute().tolist() == answers.tolist()


@pytest.mark.filterwarnings("ignore:1 of 301")
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix, sp.coo_array, np.ndarray.tolist, pd.DataFrame])
def test_a_matrix_gets_a_matrix(form, tmp_path):
    ECOCClassifier().fit(TEXTS, form(MARKS)).save(tmp_path / "model")
    fitted = ECOCClassifier.load(tmp_path / "model")
    assert fitted.classes_.tolist() == list(range(21))
    answers = fitted.predict(TEST_TEXTS)
    assert sp.issparse(answers) == sp.issparse(form(MARKS))
    assert fitted.score(TEST_TEXTS, form(TEST_MARKS)) == accuracy_score(TEST_MARKS, answers) > 0.85
    probabilities = fitted.predict_proba(TEST_TEXTS)
    assert probabilities[:, 0].max() < 1e-6 < 0.8 < probabilities[TEST_MARKS == 1].mean()


@pytest.mark.filterwarnings("ignore:1 of 301")
def test_dask_collections():
    texts = dd.from_pandas(pd.Series(TEXTS), 3)
    fitted = ECOCClassifier().fit(texts, da.from_array(MARKS, chunks=(70, 8)))
    assert accuracy_score(TEST_MARKS, fitted.predict(dd.from_pandas(pd.Series(TEST_TEXTS), 2)).compute()) > 0.85


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({}, 2 * MARKS, "only 0 and 1"),
        ({}, [[] for _ in TEXTS], "no row has a label"),
        ({"recipe": "bch"}, LISTS, "cannot learn several labels"),
    ],
)
def test_refusals(parameters, y, message):
    with pytest.raises(InputError, match=message):
        ECOCClassifier(**parameters).fit(TEXTS, y)
