import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.datasets import make_blobs

from dask_ecoc import ECOCClassifier, InputError
from dask_ecoc.settings.learning import Settings
from tests.catalogue import catalogue

LABELS, TEXTS = map(list, zip(*catalogue(20, 10)))
POINTS, BLOBS = make_blobs(200, 3, centers=4, random_state=0)
FRAME = pd.DataFrame(POINTS, columns=["width", "height", "depth"])


def reloaded(classifier, folder):
    classifier.save(folder / "model")
    return ECOCClassifier.load(folder / "model")


def test_it_takes_every_model_setting_of_the_command_line():
    assert Settings.model_fields.keys() - ECOCClassifier().get_params().keys() == {"seed"}  # which is random_state


@pytest.mark.parametrize(
    "parameters",
    [
        {"segments": 2, "partitions": 8, "assignment": "greedy", "quantise": False, "passes": 2, "rate": 1.0},
        {"compress": 32, "projection": "sign", "class_balance": 0.5},
        {"recipe": "bch", "code_size": 0.5, "loss": "hinge", "decoding": "hard"},
        {
            "recipe": "bch",
            "code": "random",
            "columns": 20,
            "learner": "fisher-ensemble",
            "members": 3,
            "voting": True,
            "dimension": 9,
        },
        {"recipe": "bch", "similarity": "pairs.csv"},
    ],
    ids=str,
)
def test_a_loaded_classifier_has_its_parameters_and_its_clone_learns_the_same(tmp_path, monkeypatch, parameters):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pairs.csv").write_text("c00001,c00002\n")
    original = ECOCClassifier(random_state=3, **parameters).fit(TEXTS, LABELS)
    loaded = reloaded(original, tmp_path)
    assert loaded.get_params() == original.get_params()
    np.testing.assert_allclose(clone(loaded).fit(TEXTS, LABELS).predict_proba(TEXTS), original.predict_proba(TEXTS))


@pytest.mark.parametrize("rows", [POINTS, sp.csr_array(POINTS), FRAME, [f"row {n}" for n in BLOBS]], ids=type)
def test_a_loaded_classifier_knows_the_features_that_it_was_fitted_on(tmp_path, rows):
    original = ECOCClassifier().fit(rows, BLOBS)
    loaded = reloaded(original, tmp_path)
    for name in ("n_features_in_", "feature_names_in_"):
        np.testing.assert_array_equal(getattr(loaded, name, "none"), getattr(original, name, "none"))
    assert loaded.predict(rows).tolist() == original.predict(rows).tolist()


def test_so_does_one_that_the_command_line_trained(ecoc, scheduler, tmp_path):
    FRAME.assign(label=BLOBS).to_csv(tmp_path / "rows.csv", index=False)
    ecoc("train", tmp_path / "rows.csv", "--out", tmp_path / "model", "--scheduler", scheduler)
    loaded = ECOCClassifier.load(tmp_path / "model")
    assert (loaded.n_features_in_, loaded.feature_names_in_.tolist()) == (3, ["width", "height", "depth"])
    assert loaded.predict(FRAME[["depth", "width", "height"]]).tolist() == loaded.predict(POINTS).tolist()


def test_an_unused_parameter_is_warned_of_and_two_lengths_are_refused():
    with pytest.warns(UserWarning, match="projection has no effect"):
        ECOCClassifier(projection="sign").fit(TEXTS, LABELS)
    with pytest.raises(InputError, match="code_size and columns"):
        ECOCClassifier(code_size=2, columns=15).fit(TEXTS, LABELS)
