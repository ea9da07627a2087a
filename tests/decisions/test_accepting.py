import json

import numpy as np
import pytest

import dask_ecoc
from dask_ecoc import ECOCClassifier, InputError
from tests.catalogue import catalogue, write_tsv
from tests.decisions.conftest import partly_vague

LABELS, TEXTS = map(list, zip(*partly_vague(10, seed=1)))


def decided(ecoc, model, rows, *flags):
    done = ecoc("predict", model, rows, "--target-precision", 0.95, "--out", "-", *flags)
    return list(map(json.loads, done.stdout.splitlines())), done.stderr


def test_sure_rows_are_accepted_and_doubtful_ones_fall_back(ecoc, folder):
    rows, said = decided(ecoc, folder / "model", folder / "test.tsv", "--names", "--top", 1)
    accepted = [row["labels"] == [label] for row, label in zip(rows, LABELS) if row["accepted"]]
    assert len(accepted) > 0.6 * len(rows)
    assert np.mean(accepted) >= 0.95
    doubtful = [(row, label) for row, label in zip(rows, LABELS) if not row["accepted"]]
    assert np.mean([row["answer"] == f"f{int(label[1:]) // 8}" for row, label in doubtful]) > 0.9
    assert all(row["answer_name"] for row, _ in doubtful if (row["answer"] or "")[:1] == "f")
    assert f"{len(accepted)} accepted" in said

    same = dask_ecoc.load(folder / "model").predict(TEXTS, top=1, target_precision=0.95)
    assert same.accepted.tolist() == [row["accepted"] for row in rows]
    assert same.answers.tolist() == [row["answer"] for row in rows]
    (_, at_95, _) = json.loads(ecoc("evaluate", folder / "model", folder / "test.tsv", "--json").stdout)["acceptance"]
    assert (at_95["accepted"], at_95["accuracy"]) == pytest.approx((len(accepted) / len(rows), np.mean(accepted)))


def test_a_file_of_the_users_own_can_show_that_the_target_is_out_of_reach(ecoc, folder, tmp_path):
    labels = ["unknown" if n % 4 else label for n, label in enumerate(LABELS)]
    validation = write_tsv(tmp_path / "validation.tsv", zip(labels, TEXTS))
    rows, said = decided(ecoc, folder / "model", folder / "test.tsv", "--validation", validation)
    assert "a precision of 95% cannot be met" in said
    assert not any(row["accepted"] or row["answer"] for row in rows)
    with pytest.warns(UserWarning, match="cannot be met"):
        dask_ecoc.load(folder / "model").predict(TEXTS, target_precision=0.95, validation=(TEXTS, labels))


def test_validation_rows_of_classes_that_training_lacks_count_as_errors(ecoc, tmp_path):
    known = catalogue(20, 10, seed=1)
    validation = write_tsv(tmp_path / "validation.tsv", known + [("new", text) for _, text in known[::3]])
    train = write_tsv(tmp_path / "train.tsv", catalogue(20, 10))
    ecoc("train", train, "--validation", validation, "--out", tmp_path / "model")
    assert "no row is accepted" in decided(ecoc, tmp_path / "model", validation)[1]


def test_a_classifier_accepts_through_its_model():
    labels, texts = map(list, zip(*catalogue(20, 30)))
    model = ECOCClassifier().fit(texts, [int(label[1:]) for label in labels]).model_
    decisions = model.predict([texts[-1], "zzz"], target_precision=0.9)
    assert (decisions.accepted.tolist(), decisions.answers.tolist()) == ([True, False], [19, None])
    assert model.predict([], target_precision=0.9).accepted.shape == (0,)
    assert model.version is None


def test_a_model_without_a_record_asks_for_rows():
    model = ECOCClassifier().fit(["red pan", "glass lid"], ["pans", "lids"]).model_
    with pytest.raises(InputError, match="cannot be judged"):
        model.predict(["pan"], target_precision=0.9)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target-precision", 95], "between 0 and 1"),
        (["--target-precision", "nan"], "between 0 and 1"),
        (["--target-precision", 0.9, "--min-probability", 0.5], "cannot go with"),
        (["--validation", "a.tsv"], "give one too"),
    ],
)
def test_refusals(ecoc, folder, flags, message):
    assert message in ecoc("predict", folder / "model", folder / "test.tsv", *flags, exit_code=2).stderr


def test_validation_rows_that_would_mislead_are_pointed_out(ecoc, folder, tmp_path):
    respelled = write_tsv(tmp_path / "v.tsv", [(label.upper(), text) for label, text in zip(LABELS, TEXTS)])
    _, said = decided(ecoc, folder / "model", folder / "test.tsv", "--validation", respelled)
    assert "640 of 640 validation labels are unknown to the model, such as 'C000" in said
    model = dask_ecoc.load(folder / "model")
    with pytest.warns(UserWarning, match="if it has learned them"):
        model.predict(TEXTS, target_precision=0.9, validation=(TEXTS, model.predict(TEXTS).labels[:, 0]))
