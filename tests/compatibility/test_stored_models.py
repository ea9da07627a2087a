"""Model folders that earlier releases wrote open, and answer as they did."""

import json

import numpy as np
import pytest

import dask_ecoc
from tests.compatibility.stored import as_rows, assert_same_ranking, read_expected, samples

EVERY_CLASS = 32  # or at least the whole shortlist; asking for more would lengthen it, and change the probabilities


@pytest.fixture(params=samples("models"))
def sample(request, unpacked):
    return unpacked / request.param


def test_it_loads_and_predicts(sample):
    model, expected = dask_ecoc.load(sample / "model"), read_expected(sample)
    assert model.classes.tolist() == expected["classes"]
    assert_same_ranking(*model.predict(as_rows(expected["rows"]), top=EVERY_CLASS), expected)


def test_it_accepts_the_same_answers(sample):
    model, expected = dask_ecoc.load(sample / "model"), read_expected(sample)
    assert model.threshold == expected.get("threshold")
    if "answers" in expected:
        answers = model.predict(as_rows(expected["rows"]), target_precision=expected["target_precision"]).answers
        assert np.count_nonzero(answers != np.array(expected["answers"], object)) <= 1  # which lies at a threshold


def test_it_loads_as_a_classifier_and_is_saved_again(sample, tmp_path):
    classifier, expected = dask_ecoc.ECOCClassifier.load(sample / "model"), read_expected(sample)
    rows = as_rows(expected["rows"])
    assert_same_ranking(*classifier.predict_top_k(rows, k=EVERY_CLASS), expected)
    classifier.save(tmp_path / "again")
    assert_same_ranking(*dask_ecoc.load(tmp_path / "again").predict(rows, top=EVERY_CLASS), expected)


def test_the_command_line_predicts_with_it(sample, ecoc, tmp_path):
    expected, out = read_expected(sample), tmp_path / "answers.jsonl"
    ecoc("predict", sample / "model", sample / expected["input"], "--out", out, "--top", EVERY_CLASS)
    lines = [json.loads(line) for line in out.read_text().splitlines()]
    assert_same_ranking([line["labels"] for line in lines], [line["probabilities"] for line in lines], expected)


def test_the_command_line_evaluates_inspects_and_reports_it(sample, ecoc, tmp_path):
    model, expected = sample / "model", read_expected(sample)
    metrics = json.loads(ecoc("evaluate", model, sample / expected["input"], "--bounds", "--json").stdout)
    top1 = np.mean([np.isin(labels[0], truth) for labels, truth in zip(expected["labels"], expected["truth"])])
    assert metrics["top1"] == pytest.approx(top1, abs=1.5 / metrics["rows"])
    assert json.loads(ecoc("inspect", model, "--json").stdout)["classes"] == len(expected["classes"])
    ecoc("report", model, "--out", tmp_path / "page.html")
    assert "<html" in (tmp_path / "page.html").read_text("utf-8")
