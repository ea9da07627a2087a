"""Answers among some labels, or without some."""

import json

import numpy as np
import pytest

import dask_ecoc
from dask_ecoc import ECOCClassifier, InputError
from tests.catalogue import catalogue, class_words, tagged

CLASSES = 200
LABELS, TEXTS = map(list, zip(*catalogue(CLASSES, 4)))
NUMBERS = np.arange(CLASSES).repeat(12)
rng = np.random.default_rng(0)
POINTS = 3 * rng.normal(size=(CLASSES, 16))[NUMBERS] + rng.normal(size=(len(NUMBERS), 16))
MODES = (
    3 * rng.normal(size=(2 * CLASSES, 8))[2 * NUMBERS + np.arange(len(NUMBERS)) % 2] + rng.normal(size=(2400, 8)) / 9
)
TAGS, TAGGED = map(list, zip(*tagged(CLASSES, 1500)))
CASES = {
    "grouped": ({}, TEXTS, LABELS),
    "remembered rows": ({}, TEXTS * 3, LABELS * 2 + LABELS[::-1]),
    "bch": ({"recipe": "bch", "columns": 63}, TEXTS, LABELS),
    "matrix": ({"recipe": "bch", "code": "random", "columns": 63}, TEXTS, LABELS),
    "dense": ({}, POINTS, NUMBERS),
    "prototypes": ({}, MODES, NUMBERS),
    "labels": ({}, TAGGED, TAGS),
    "dense labels": ({"compress": 12}, POINTS, [[each, CLASSES + each % 7] for each in NUMBERS.tolist()]),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    parameters, rows, labels = CASES[request.param]
    return ECOCClassifier(**parameters).fit(rows, labels).model_, rows[::100]


@pytest.mark.parametrize("count", [1, 3, 50, 150])
def test_only_allowed_labels_are_given_even_beyond_the_shortlist(case, count):
    model, rows = case
    among = np.random.default_rng(count).choice(model.classes, count, replace=False)
    labels, probabilities = model.predict(rows, among=among, top=40)
    assert labels.shape == (len(rows), min(count, 40))
    assert all(len(set(row) & set(among)) == len(row) for row in labels)
    assert np.all(np.diff(probabilities) <= 0) and probabilities.min() >= 0
    assert model.threshold or probabilities.sum(axis=1).max() <= 1.0001
    usual = model.predict(rows, top=1)
    is_kept = np.isin(usual.labels[:, 0], among) & (usual.probabilities[:, 0] > 0.6)
    assert labels[is_kept, 0].tolist() == usual.labels[is_kept, 0].tolist()
    if count == 3:
        assert np.median(probabilities[~is_kept, 0]) < 0.3


def test_the_next_label_takes_the_place_of_one_that_is_left_out(case):
    model, rows = case
    usual = model.predict(rows[:1], top=3)
    labels, probabilities = model.predict(rows[:1], top=2, without={usual.labels[0, 0]})
    assert usual.labels[0, 0] not in labels
    if model.threshold:
        np.testing.assert_equal((labels, probabilities), tuple(each[:, 1:] for each in usual))
    else:
        assert probabilities[0, 0] >= usual.probabilities[0, 1]


def test_a_class_that_many_others_crowd_out_is_found():
    rows = [(f"{country}{n}", f"{class_words(0)[0]} {class_words(0)[1]} {n}") for country in "a" for n in range(150)]
    rows += [(f"b{n}", class_words(n)[0][: 5 if n == 0 else None]) for n in range(150)]
    classifier = ECOCClassifier().fit([text for _, text in rows], [label for label, _ in rows])
    row = [" ".join(class_words(0))]
    assert "b0" not in classifier.predict_top_k(row, 32).labels
    assert classifier.predict(row, among=[f"b{n}" for n in range(150)]).tolist() == ["b0"]


def test_lists_that_are_no_lists_or_have_unknown_labels(folder):
    model = dask_ecoc.load(folder / "model")
    with pytest.warns(UserWarning, match="lacks 1 listed label, such as 'gone'"):
        assert model.predict(["pan"], among=["c00001", "gone"]).labels.tolist() == [["c00001"]]
    assert model.predict(["pan"], without=[]).labels.tolist() == model.predict(["pan"]).labels.tolist()
    for among, cause in ("c00001", "a list of labels"), ([["a"]], "a list of"), ([], "no label is"), (["x"], "lacks"):
        with pytest.raises(InputError, match=cause):
            model.predict(["pan"], among=among)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeffc00001\r\n\r\n c00002 \r\ngone"),
        ("a.csv", "name;Label\nx;c00001\ny;c00002\nz;gone\n"),
        ("a.jsonl", '{"label": "c00001"}\n{"label": "c00002"}\n{"label": "gone"}\n'),
    ],
)
def test_the_command_takes_labels_or_a_file_of_them(ecoc, folder, tmp_path, name, content):
    (path := tmp_path / name).write_text(content, encoding="utf-8")
    command = "predict", folder / "model", folder / "test.tsv", "--out", "-"
    done = ecoc(*command, "--among", path, "--among", "c00003,c00004", "--without", "c00002")
    assert {tuple(sorted(json.loads(line)["labels"])) for line in done.stdout.splitlines()} == {
        ("c00001", "c00003", "c00004")
    }
    assert "note: the model lacks 1 listed label" in done.stderr
    assert "neither a file nor labels" in ecoc(*command, "--without", "typo.txt", exit_code=2).stderr
