"""The documented names, arguments and attributes of `dask_ecoc` and `dask_ecoc.learners`."""

import io
import pickle

import numpy as np
import pytest

import dask_ecoc
from dask_ecoc import ECOCClassifier, learners
from tests.cli.inputs import CLASSES, LABELS, NUMBERS, ROWS, TEXTS, VECTORS

LEARNERS = [
    ("HardMarginSVM", {}, ["coef_", "margin_"]),
    ("CompressiveFisher", {"dimension": 10, "projection": "sign", "random_state": 0}, ["coef_", "dimension_"]),
    (
        "KernelFisher",
        {"dimension": 20, "gamma": 0.02, "projection": "achlioptas", "random_state": 0},
        ["dual_coef_", "dimension_", "gamma_"],
    ),
    (
        "FisherEnsemble",
        {"members": 9, "voting": False, "dimension": 4, "projection": "very-sparse", "random_state": 0, "n_jobs": 2},
        ["coef_", "dimension_"],
    ),
    ("BoundMinimiser", {"dimension": (8, 32)}, ["coef_", "dimension_"]),
]


def test_fit_predict_save_and_load(tmp_path):
    classifier = ECOCClassifier(work=tmp_path / "work", n_jobs=-1, random_state=np.random.RandomState(0))
    assert classifier.fit(X=TEXTS, y=LABELS, sample_weight=np.ones(ROWS)) is classifier
    assert classifier.classes_.tolist() == CLASSES
    assert classifier.predict(X=TEXTS).tolist() == LABELS
    assert classifier.predict_proba(X=TEXTS).sum(axis=1) == pytest.approx(np.ones(ROWS))
    best = classifier.predict_top_k(X=TEXTS, k=2)
    assert best.labels.shape == best.probabilities.shape == (ROWS, 2)

    classifier.save(path=tmp_path / "model")
    assert ECOCClassifier.load(path=str(tmp_path / "model")).predict(TEXTS).tolist() == LABELS

    model = dask_ecoc.load(path=(tmp_path / "model").as_uri())
    assert isinstance(model, dask_ecoc.Model)
    assert sorted(model.classes) == CLASSES
    labels, probabilities = answers = model.predict(rows=TEXTS, top=2, threads=1)
    assert labels is answers.labels and probabilities is answers.probabilities
    np.testing.assert_allclose(probabilities, best.probabilities, atol=1e-6)
    assert model.predict([]).labels.shape == (0, len(CLASSES))


def test_a_pickled_model_names_only_its_public_class():
    model = ECOCClassifier().fit(TEXTS, LABELS).model_
    expected = model.predict(TEXTS)  # which unpacks tables, and caches them
    named = set()

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    again = Listing(io.BytesIO(pickle.dumps(model))).load()
    Listing(io.BytesIO(model.__getstate__()["parts"])).load()
    assert {name for name in named if "ecoc" in name} == {"dask_ecoc.Model"}
    np.testing.assert_equal(again.predict(TEXTS), expected)


@pytest.mark.parametrize(("name", "parameters", "attributes"), LEARNERS, ids=[row[0] for row in LEARNERS])
def test_each_learner(name, parameters, attributes):
    sides = np.where(NUMBERS < 2, "left", "right")
    learner = getattr(learners, name)(**parameters).fit(X=VECTORS, y=sides)
    assert learner.score(VECTORS, sides) > 0.8
    assert (
        learner.predict(X=VECTORS).tolist()
        == np.where(learner.decision_function(X=VECTORS) > 0, "right", "left").tolist()
    )
    assert (learner.classes_.tolist(), learner.n_features_in_, learner.intercept_.shape) == (
        ["left", "right"],
        12,
        (1,),
    )
    assert all(np.isfinite(getattr(learner, each)).all() for each in attributes)


def test_errors(tmp_path):
    with pytest.raises(dask_ecoc.InputError) as raised:
        ECOCClassifier(recipe="unknown").fit(TEXTS, LABELS)
    assert raised.value.exit_code == 2
    assert dask_ecoc.EcocError("a message").exit_code == 1
    with pytest.raises(dask_ecoc.InputError):
        dask_ecoc.load(tmp_path / "absent")
    with pytest.raises(learners.NotSeparableError):
        learners.HardMarginSVM().fit([[0], [1], [2]], [0, 1, 0])
