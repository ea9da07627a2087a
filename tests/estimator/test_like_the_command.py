"""Python gives what the command line does."""

import json

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import dask_ecoc
from dask_ecoc import ECOCClassifier, InputError
from tests.catalogue import catalogue, tagged, write_jsonl, write_tsv
from tests.class_files import write_class_file
from tests.cli.inputs import NUMBERS, VECTORS

TRAIN, VALIDATION = (pd.DataFrame(catalogue(64, 6, seed), columns=["label", "text"]) for seed in (0, 1))
TEST = pd.DataFrame([*catalogue(64, 1, 2), ("c00000", "night nurse")], columns=["label", "text"])


@pytest.fixture(scope="module")
def folder(ecoc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alike")
    for name, rows in {"train": TRAIN, "validation": VALIDATION, "test": TEST}.items():
        write_tsv(folder / f"{name}.tsv", rows.to_numpy())
    flags = "--classes", write_class_file(folder / "classes.tsv", 66), "--validation", folder / "validation.tsv"
    ecoc("train", folder / "train.tsv", *flags, "--out", folder / "model")
    return folder


@pytest.fixture(scope="module")
def classifier(folder):
    classes = pd.read_csv(folder / "classes.tsv", sep="\t")
    return ECOCClassifier(classes=classes).fit(TRAIN.text, TRAIN.label, validation=(VALIDATION.text, VALIDATION.label))


def test_validation_rows_and_a_frame_of_classes_give_the_commands_model(folder, classifier, tmp_path):
    np.testing.assert_equal(classifier.predict_top_k(TEST.text), dask_ecoc.load(folder / "model").predict(TEST.text))
    classifier.save(tmp_path / "model")
    assert ECOCClassifier.load(tmp_path / "model").classes is None
    with pytest.raises(InputError, match="classes, row 2: the label 'a' is listed again"):
        ECOCClassifier(classes=pl.DataFrame({"label": ["a", "a"], "name": ["x", "y"]})).fit(TRAIN.text, TRAIN.label)


@pytest.mark.parametrize(
    ("validation", "cause"),
    [
        (["a", "b"], "a pair"),
        (([[1.0]], ["a"]), "with text"),
        ((["a"], ["a", "b"]), "2 labels"),
        (([], []), "no labelled"),
    ],
)
def test_bad_validation_rows(validation, cause):
    with pytest.raises(InputError, match=cause):
        ECOCClassifier().fit(TRAIN.text, TRAIN.label, validation=validation)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("option", [{"target_precision": 0.9}, {"min_probability": 0.5}])
def test_every_option_of_predict(ecoc, folder, classifier, lazy, option):
    ((name, value),) = option.items()
    flags = f"--{name.replace('_', '-')}", value, "--names", "--top", 2, "--without", "c00003", "--out", "-"
    printed = list(map(json.loads, ecoc("predict", folder / "model", folder / "test.tsv", *flags).stdout.splitlines()))
    rows = dd.from_pandas(TEST.text, npartitions=2) if lazy else TEST.text
    options = option | {"names": True, "without": ["c00003"]}
    model = dask_ecoc.load(folder / "model")
    for result in model.predict(rows, top=2, **options), classifier.predict_top_k(rows, 2, **options):
        assert all(isinstance(each, da.Array) == lazy for each in result)
        (result,) = dask.compute(result)
        for field in "labels", "names":
            assert [list(filter(None, row)) for row in getattr(result, field)] == [row[field] for row in printed]
        for field, key in {"accepted": "accepted", "answers": "answer", "answer_names": "answer_name"}.items():
            assert list(getattr(result, field, [])) == [row[key] for row in printed if key in row]
    (best,) = dask.compute(classifier.predict(rows, without=["c00003"], **option))
    assert best[[0, -1]].tolist() == ["c00000", None]


def test_evaluating_and_drift(ecoc, folder, classifier, client):
    printed = json.loads(ecoc("evaluate", folder / "model", folder / "test.tsv", "--json").stdout)
    model = dask_ecoc.load(folder / "model")
    assert model.evaluate(TEST, TEST.label) == classifier.evaluate(TEST.text, TEST.label) == printed
    lazy = dd.from_pandas(TEST, npartitions=2)
    with client.as_current():
        assert model.evaluate(lazy.text, lazy.label)["top_k"] == printed["top_k"]
    usual, strange = (model.drift(model.predict(rows).probabilities) for rows in (TEST.text, ["night nurse"] * 50))
    assert (usual.drifted, strange.drifted) == (False, True)


@pytest.mark.parametrize("estimator", [None, LogisticRegression(), DecisionTreeClassifier()])
def test_numbers_and_any_estimator_can_be_validated_and_evaluated(estimator):
    lazy = da.from_array(VECTORS[80:], chunks=20), NUMBERS[80:]
    classifier = ECOCClassifier(estimator).fit(VECTORS[:80], NUMBERS[:80], validation=lazy)
    assert classifier.evaluate(*lazy)["top1"] == classifier.score(*lazy) > 0.9


def test_an_audit_gives_positions():
    rows = pd.DataFrame(catalogue(20, 12), columns=["label", "text"])
    rows.loc[[17, 200], "label"] = "c00009"
    lazy, classifier = dd.from_pandas(rows, npartitions=3), ECOCClassifier()
    for each in rows, lazy:
        found = classifier.audit(each[["text"]], each.label, folds=2, top=2)
        suspects = {(row["row"], row["label"], row["suggested"]) for row in found.suspects.to_pylist()}
        assert (found.rows, suspects) == (240, {(17, "c00009", "c00001"), (200, "c00009", "c00016")})
    assert vars(classifier) == vars(ECOCClassifier())


def test_several_labels_a_row(ecoc, tmp_path):
    rows = tagged(20, 600)
    lacked = rows[5][0].pop()
    rows[9][0].append(wrong := next(label for label in ("c00001", "c00002") if label not in rows[9][0]))
    labels, texts = map(list, zip(*rows))
    found = ECOCClassifier().audit(texts, labels, folds=2, top=2).suspects.to_pylist()
    assert {(row["row"], row["label"] or row["suggested"]) for row in found} == {(5, lacked), (9, wrong)}
    assert "(missing)" in ecoc("audit", write_jsonl(tmp_path / "a.jsonl", rows), "--multi-label", "--folds", 2).stdout

    classifier = ECOCClassifier().fit(texts[:400], labels[:400], validation=(texts[400:500], labels[400:500]))
    assert classifier.evaluate(texts[500:], labels[500:])["micro_f1"] > 0.9
    first, *others = labels[500]
    assert sorted(classifier.predict(texts[500:501], without=[first])[0]) == others
    assert len(classifier.predict(texts[500:501], min_probability=0)[0]) == 20
