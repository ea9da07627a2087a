import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import dask_ecoc
from dask_ecoc import ECOCClassifier, InputError
from dask_ecoc.model import explaining
from dask_ecoc.model.ranking import rank
from tests.catalogue import catalogue, class_words


def test_deleting_the_top_words_costs_far_more_than_deleting_random_ones(folder):
    model = dask_ecoc.load(folder / "model")
    rng = np.random.default_rng(0)
    falls = []
    for _, text in catalogue(64, 1, seed=5):
        words = [*text.split(), *["with", "some", "more", "words", "in", "it"]]
        ((label, probability, evidence),) = model.explain(" ".join(words), top=1)
        without = [" ".join(w for w in words if w not in gone) for gone in (list(evidence)[:2], rng.choice(words, 2))]
        labels, probabilities = model.predict(without, top=64)
        falls.append(1 - probabilities[labels == label] / probability)
    of_top, of_random = np.mean(falls, axis=0)
    assert of_top > max(0.8, 3 * of_random)


@pytest.mark.parametrize("form", [str, lambda text: {"text": text}], ids=["text", "column"])
def test_a_longer_text_is_read_no_more_often(folder, monkeypatch, form):
    model, name = dask_ecoc.load(folder / "model"), class_words(3)[0]
    passes = []

    def counted(parts, rows, *more):
        passes[-1] += len(rows)
        return rank(parts, rows, *more)

    monkeypatch.setattr(explaining, "rank", counted)
    for count in 600, 3000:
        passes.append(0)
        words = [*map(str, range(count)), name]
        (first,) = model.explain(form(" ".join(words)), top=1)
        assert (first.label, next(iter(first.evidence)), len(first.evidence)) == ("c00003", name, explaining.MAX_WORDS)
    assert passes[0] == passes[1] < 600


def test_words_keep_the_users_spelling(ecoc, folder):
    name, other = class_words(3)[0].upper(), class_words(40)[0].title()
    text = f"“{name}”, {name.lower()}! {class_words(3)[1]} ({other})\x1b"
    first, *_ = json.loads(ecoc("explain", folder / "model", text, "--json").stdout)
    assert first["label"] == "c00003"
    assert next(iter(first["evidence"])) == name
    assert len(first["evidence"]) == 3
    shown = ecoc("explain", folder / "model", text).stdout
    assert f"for:     {name} +" in shown
    assert "\x1b" not in shown


def test_columns(ecoc, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"title": rng.choice(["steel pan", "glass lid"], 400), "size": rng.normal(size=400)})
    frame["shop"] = pd.Categorical(rng.choice(["North", "South"], 400))
    ECOCClassifier().fit(frame, frame["title"] + frame["shop"].astype(str)).save(tmp_path / "model")
    row = {"Title": "steel pan", "size": 0.3, "shop": "North", "unused": "x"}
    first, *_ = json.loads(ecoc("explain", tmp_path / "model", json.dumps(row), "--json").stdout)
    assert first["label"] == "steel panNorth"
    assert first["evidence"].keys() == {"Title: steel", "Title: pan", "size = 0.3", "shop = North"}
    assert first["evidence"]["shop = North"] > 1 + abs(first["evidence"]["size = 0.3"])
    assert "must be JSON" in ecoc("explain", tmp_path / "model", "steel pan", exit_code=2).stderr


@pytest.mark.parametrize("is_sparse", [False, True])
def test_features(is_sparse):
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=300)
    rows = rng.random((300, 60)) * (rng.random((300, 60)) < (0.03 if is_sparse else 1))
    rows[np.arange(300), 10 + labels] = 5
    rows = sp.csr_array(rows) if is_sparse else rows
    (first,) = ECOCClassifier().fit(rows, labels).model_.explain(rows[[0]] if is_sparse else rows[0], top=1)
    assert (first.label, next(iter(first.evidence))) == (labels[0], f"feature {10 + labels[0]}")


def test_limits(folder):
    model = dask_ecoc.load(folder / "model")
    assert model.explain("", top=1)[0].evidence == {}
    for row, message in ("a" * 20_001, "at most 20,000 characters"), (["a", "b"], "one row"):
        with pytest.raises(InputError, match=message):
            model.explain(row)


def test_a_row_in_the_wrong_form_is_shown_the_right_one(ecoc, tmp_path):
    frame = pd.DataFrame({"title": ["red pan", "glass lid"] * 10, "price": [1.5, 4.0] * 10})
    classifier = ECOCClassifier().fit(frame, ["pans", "lids"] * 10)
    assert classifier.model_.explain(frame[:1]) == classifier.model_.explain({"title": "red pan", "price": 1.5})
    classifier.save(tmp_path / "model")
    for row in ("red pan", '"red pan"', "[1, 2]"):
        assert 'like {"title": ..., "price": ...}' in ecoc("explain", tmp_path / "model", row, exit_code=2).stderr
    assert "not in UTF-8" in ecoc("explain", tmp_path / "model", "caf\udce9", exit_code=2).stderr
    with pytest.raises(InputError, match="give a frame"):
        ECOCClassifier().fit(frame.to_dict("records"), ["pans", "lids"] * 10)
