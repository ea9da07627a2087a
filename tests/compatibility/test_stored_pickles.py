"""Estimators that earlier releases pickled open, answer as they did, and are still whole estimators."""

import pickle
from itertools import compress

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import dask_ecoc
import dask_ecoc.learners
from tests.compatibility.stored import TOLERANCE, as_rows, assert_same_ranking, read_expected, samples

PICKLES = samples("classifiers", "learners")
UNFITTED = [name for name in PICKLES if "/unfitted" in name]
FITTED = [name for name in PICKLES if name not in UNFITTED]
NOT_LINEAR = [name for name in FITTED if name.endswith(("/kernel-estimator", "/voting-estimator"))]
LINEAR = [name for name in samples("classifiers") if name not in UNFITTED + NOT_LINEAR]


@pytest.fixture
def estimator(name, unpacked, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # one sample has a relative work folder
    return pickle.loads((unpacked / name / "estimator.pickle").read_bytes())


@pytest.fixture
def expected(name, unpacked):
    return read_expected(unpacked / name)


def assert_same_parameters(estimator, expected):
    """Later releases may have more of them."""
    parameters = estimator.get_params()
    assert {name: parameters[name] for name in expected["parameters"]} == expected["parameters"]


def assert_same_answers(estimator, expected):
    rows = as_rows(expected["rows"])
    if "decision_function" in expected:
        np.testing.assert_allclose(estimator.decision_function(rows), expected["decision_function"], atol=TOLERANCE)
        assert estimator.predict(rows).tolist() == expected["predict"]
        return
    assert_same_ranking(*estimator.predict_top_k(rows, k=len(estimator.classes_)), expected)
    np.testing.assert_allclose(estimator.predict_proba(rows), expected["predict_proba"], atol=TOLERANCE)
    first, second = np.array(expected["probabilities"]).T[:2]
    clear = first - second > 2 * TOLERANCE
    assert estimator.predict(rows)[clear].tolist() == list(compress(expected["predict"], clear))


@pytest.mark.parametrize("name", FITTED)
def test_it_answers_as_it_did(estimator, expected):
    assert_same_answers(estimator, expected)
    for attribute, value in expected["attributes"].items():
        assert np.asarray(getattr(estimator, attribute)).tolist() == value, attribute


@pytest.mark.parametrize("name", UNFITTED)
def test_an_unfitted_one_is_still_unfitted(estimator, expected):
    with pytest.raises(NotFittedError):
        estimator.predict(as_rows(expected["rows"]))


@pytest.mark.parametrize("name", PICKLES)
def test_it_has_its_class_and_parameters(estimator, expected):
    home = dask_ecoc if expected["class"] in dask_ecoc.__all__ else dask_ecoc.learners
    assert type(estimator) is getattr(home, expected["class"])
    assert repr(estimator).startswith(expected["class"])
    assert_same_parameters(estimator, expected)
    assert_same_parameters(clone(estimator), expected)


@pytest.mark.parametrize("name", PICKLES)
def test_its_parameters_can_be_set(estimator, expected):
    changed = dict.fromkeys(expected["parameters"], 3)
    assert estimator.set_params(**changed) is estimator
    assert changed.items() <= estimator.get_params().items()


@pytest.mark.parametrize("name", PICKLES)
def test_it_can_be_pickled_again(estimator, expected):
    again = pickle.loads(pickle.dumps(estimator))
    assert_same_parameters(again, expected)
    if "predict" in expected:
        assert_same_answers(again, expected)


@pytest.mark.parametrize("name", PICKLES)
def test_it_can_be_fitted_again(estimator, expected):
    """A later release may learn differently, so this asks only for much better answers than guesses."""
    estimator.fit(as_rows(expected["training_rows"]), expected["training_labels"])
    assert estimator.classes_.tolist() == sorted(set(np.ravel(expected["training_labels"])))
    assert estimator.score(as_rows(expected["rows"]), expected["truth"]) > 1.5 / len(estimator.classes_)


@pytest.mark.parametrize("name", LINEAR)
def test_it_can_be_saved_as_a_model_folder(estimator, expected, tmp_path):
    estimator.save(tmp_path / "model")
    rows = as_rows(expected["rows"])
    assert_same_ranking(*dask_ecoc.load(tmp_path / "model").predict(rows, top=len(estimator.classes_)), expected)
    assert_same_answers(dask_ecoc.ECOCClassifier.load(tmp_path / "model"), expected)


@pytest.mark.parametrize("name", NOT_LINEAR)
def test_one_that_only_pickle_can_hold_refuses_to_be_saved(estimator, tmp_path):
    with pytest.raises(dask_ecoc.InputError):
        estimator.save(tmp_path / "model")
