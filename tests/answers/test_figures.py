"""What a run reports, and the probabilities and thresholds of its model, hold for new rows."""

import json

import numpy as np
import pytest

import dask_ecoc
from dask_ecoc import ECOCClassifier
from dask_ecoc.dataset import copies, shuffle
from tests.answers.fitting import requests, words
from tests.catalogue import tagged, write_tsv

NAMES = words(3000, seed=5)


def trained(ecoc, folder, rows, *flags):
    done = ecoc("train", write_tsv(folder / "rows.tsv", rows), "--out", folder / "model", "--json", *flags)
    return json.loads(done.stdout)["validation"]


def measured(ecoc, folder, rows):
    return json.loads(ecoc("evaluate", folder / "model", write_tsv(folder / "test.tsv", rows), "--json").stdout)


def long_tail(rows, seed):
    """Two in three rows are of 150 classes, and the others of 5,000 rare ones."""
    rng, vocabulary = np.random.default_rng(seed), words(4000, seed=3)
    labels = np.where(rng.random(rows) < 2 / 3, rng.integers(150, size=rows), rng.integers(150, 5150, size=rows))
    own = np.random.default_rng(0).choice(vocabulary, (5150, 6))
    return [(label, " ".join([*rng.choice(own[label], 2), *rng.choice(vocabulary, 5)])) for label in labels]


@pytest.mark.parametrize(
    ("template", "is_large"),
    [
        ("{text} Thanks, {name}", False),
        ("Dear {name}, this is about the order that you sent last week. {text} | {shop} Online", False),
        ("{text} Thanks, {name}", True),
    ],
    ids=["signed", "boilerplate and a shop", "in buckets"],
)
def test_rows_that_differ_only_in_a_name_do_not_inflate_validation(ecoc, tmp_path, monkeypatch, template, is_large):
    if is_large:
        monkeypatch.setattr(copies, "_COMPARED_ROWS", 2000)
        monkeypatch.setattr(shuffle, "_BUCKET_ROWS", 5000)
    rng = np.random.default_rng(0)

    def filled(texts, labels):
        slots = zip(texts, rng.choice(NAMES, len(texts)), rng.choice(NAMES[:30], len(texts)))
        return list(zip(labels, (template.format(text=text, name=name, shop=shop) for text, name, shop in slots)))

    reported = trained(ecoc, tmp_path, filled(*(np.repeat(each, 5) for each in requests(60, 30))))
    real = measured(ecoc, tmp_path, filled(*requests(60, 30, seed=1)))
    assert real["top1"] < 0.9 and reported["seen"]["top1"] > 0.95
    assert reported["top1"] == pytest.approx(real["top1"], abs=0.06)


def test_buckets_may_be_empty(ecoc, tmp_path, monkeypatch):
    monkeypatch.setattr(copies, "_COMPARED_ROWS", 100)
    monkeypatch.setattr(shuffle, "_BUCKET_ROWS", 50)
    assert trained(ecoc, tmp_path, zip(*requests(4, 100)[::-1]))["top1"] > 0.6


def test_text_without_spaces_has_near_copies_too(ecoc, tmp_path):
    texts, labels = requests(60, 30)
    spelt = {
        word: chr(0x4E00 + 2 * n) + chr(0x4E01 + 2 * n) for n, word in enumerate(sorted({*" ".join(texts).split()}))
    }
    names = iter(np.random.default_rng(0).integers(0x6000, 0x7000, (4 * len(texts), 3)))
    rows = [
        (label, "".join([*map(spelt.get, text.split()), *map(chr, next(names))]))
        for label, text in [*zip(labels, texts)] * 4
    ]
    reported = trained(ecoc, tmp_path, rows)
    assert reported["top1"] < 0.9 < reported["seen"]["top1"]


def test_a_long_tail_has_new_rows_of_unknown_classes(ecoc, tmp_path):
    reported = trained(ecoc, tmp_path, long_tail(9000, seed=1))
    real = measured(ecoc, tmp_path, long_tail(5000, seed=2))
    shares = [each["unseen_label_rows"] / each["rows"] for each in (reported, real)]
    assert shares[1] > 0.15 and shares[0] == pytest.approx(shares[1], abs=0.04)
    for key in "top1", "known_top1":
        assert reported[key] == pytest.approx(real[key], abs=0.05)
    assert real["calibration_error"] < 0.04
    at_90 = real["acceptance"][0]
    assert at_90["accuracy"] > 0.89 and at_90["accepted"] > 0.4


def test_a_class_that_the_draft_lacked_is_learned(ecoc, tmp_path):
    rows = long_tail(3000, seed=1)
    said = ecoc("train", write_tsv(tmp_path / "rows.tsv", rows), "--out", tmp_path / "model").stdout
    assert "classes that training lacks" in said
    assert measured(ecoc, tmp_path, rows)["macro_top1"] > 0.99


def test_a_class_file_closes_the_list(ecoc, tmp_path):
    rows = long_tail(3000, seed=1)
    (tmp_path / "classes.csv").write_text("label,name\n" + "".join(f"{label},kind {label}\n" for label in dict(rows)))
    assert trained(ecoc, tmp_path, rows, "--classes", tmp_path / "classes.csv")["unseen_label_rows"] == 0


def test_a_catalogue_is_no_sample(ecoc, tmp_path):
    rows = list(dict(long_tail(6000, seed=1)).items())
    queries = [row for row in long_tail(600, seed=2) if row[0] < 150]
    assert trained(ecoc, tmp_path, rows + queries)["unseen_label_rows"] == 0


@pytest.mark.parametrize("flags", [[], ["--recipe", "bch"], ["--compress", "64"]])
@pytest.mark.parametrize("share", [0, 0.5])
def test_validation_rows_settle_the_share_of_unknown_classes(ecoc, tmp_path, share, flags):
    texts, labels = requests(40, 20, seed=1)
    rows = [(label if n % 2 >= 2 * share else "other", text) for n, (label, text) in enumerate(zip(labels, texts))]
    given = write_tsv(tmp_path / "validation.tsv", rows)
    reported = trained(ecoc, tmp_path, zip(*requests(40, 30)[::-1]), "--validation", given, *flags)
    assert reported["unseen_label_rows"] == share * len(rows)
    stated = dask_ecoc.load(tmp_path / "model").predict(texts, top=1).probabilities.mean()
    assert stated == pytest.approx(reported["top1"], abs=0.05)


def test_labels_that_are_noise_give_no_figure_above_chance(ecoc, tmp_path):
    """A ranker that judged its own rows would have learned some of them."""
    texts, labels = requests(40, 60)
    noise = zip(np.random.default_rng(0).permutation(labels), texts)
    given = write_tsv(tmp_path / "validation.tsv", list(noise)[::2])
    reported = trained(ecoc, tmp_path, zip(*requests(40, 30, seed=1)[::-1]), "--validation", given)
    assert reported["rows"] == 1200 and reported["top1"] < 0.04


def test_an_empty_text_gets_no_labels():
    labels, texts = zip(*tagged(30, 1000))
    model = ECOCClassifier(n_jobs=1).fit(list(texts), [[*each, "always"] for each in labels])
    empty, spaces, usual = model.predict(["", "  ", texts[0]])
    assert not len(empty) and not len(spaces) and "always" in usual
