"""A program that uses `dask_ecoc` and `dask_ecoc.learners`, with every argument and attribute."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dask_ecoc
from dask_ecoc import ECOCClassifier, learners
from tests.compatibility.inputs import CLASSES, LABELS, NUMBERS, ROWS, TEXTS, VECTORS

PARAMETERS = [
    {"recipe": "grouped", "passes": 2, "rate": 1.5, "segments": 1, "class_balance": 1, "n_jobs": -1},
    {"recipe": "bch", "code": "simplex", "learner": "sgd", "loss": "hinge", "decoding": "hard", "random_state": 4},
    {"compress": 16, "random_state": np.random.RandomState(0)},
    {"code_size": 2, "estimator": LogisticRegression()},
    # Some parameter of each of these has no effect, but the first release accepted it.
    {"code": "bch", "learner": "sgd", "loss": "squared", "decoding": "soft"},
    {"recipe": "bch", "class_balance": 0.5},
    {"compress": 16, "passes": 2, "rate": 1, "segments": 2},
    {"estimator": LogisticRegression(), "learner": "sgd", "loss": "squared"},
]
KINDS_OF_ROWS = {
    "array of strings": np.array(TEXTS),
    "series": pd.Series(TEXTS),
    "array": VECTORS,
    "lists": VECTORS.tolist(),
    "sparse": sp.csr_matrix(np.eye(60)[NUMBERS]),
    "frame": pd.DataFrame({"title": TEXTS, "kind": pd.Categorical(LABELS), "price": VECTORS[:, 0]}),
}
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
    classifier = ECOCClassifier(work=tmp_path / "work", n_jobs=1)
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


@pytest.mark.filterwarnings("ignore::UserWarning")  # of the parameters that have no effect
@pytest.mark.parametrize("parameters", PARAMETERS, ids=" ".join)
def test_the_classifiers_parameters(parameters):
    classifier = ECOCClassifier(**parameters).fit(TEXTS, LABELS)
    assert classifier.score(TEXTS, LABELS) > 0.8
    assert all(getattr(classifier, name) is value for name, value in parameters.items())


@pytest.mark.parametrize("kind", KINDS_OF_ROWS)
def test_each_kind_of_rows(kind, tmp_path):
    rows = KINDS_OF_ROWS[kind]
    ECOCClassifier().fit(rows, NUMBERS).save(tmp_path / "model")
    assert dask_ecoc.load(tmp_path / "model").predict(rows).labels[:, 0].tolist() == NUMBERS.tolist()


def test_dask_rows_get_lazy_answers():
    rows = da.from_array(VECTORS, chunks=(ROWS // 2, -1))
    answers = ECOCClassifier().fit(rows, da.from_array(NUMBERS)).predict(rows)
    assert answers.compute(scheduler="threads").tolist() == NUMBERS.tolist()


def test_it_is_a_step_of_a_pipeline():
    frame = pd.DataFrame(VECTORS).add_prefix("x")
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), ECOCClassifier()).fit(frame, LABELS)
    assert pipeline.score(frame, LABELS) > 0.8
    assert (pipeline[-1].n_features_in_, list(pipeline[-1].feature_names_in_)) == (12, list(frame))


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


def test_there_is_a_version():
    assert isinstance(dask_ecoc.__version__, str)
