"""The features of text follow its style, from the census to a saved model."""

import json

import numpy as np
import pytest

import dask_ecoc
from dask_ecoc.features.sparse import SparseFeaturiser
from tests.catalogue import write_tsv


def sentences(letters, count, seed):
    """Each class has a pair of letters of its own among random ones, so that only their order tells it."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(8, size=count)
    filler = ["".join(each) for each in rng.choice(letters[3:], (2 * count, 10))]
    pairs = [letters[label // 3] + letters[label % 3] for label in labels]
    return list(map(str, labels)), list(map("".join, zip(filler[::2], pairs, filler[1::2])))


def documents(count, seed):
    """Each class has a stem of its own, whose ending is new each time."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(8, size=count)
    filler = [" ".join(f"w{word}" for word in row) for row in rng.integers(200, size=(count, 50))]
    endings = ["".join(each) for each in rng.choice(list("abcdefghijklmnop"), (count, 5))]
    return list(map(str, labels)), [f"stem{label}{end} {rest}" for label, end, rest in zip(labels, endings, filler)]


@pytest.mark.parametrize(
    ("make", "chosen"),
    [
        (lambda *size: sentences(list("是事市山水月风花雪夜春秋"), *size), "as written"),  # the first three sound alike
        (lambda *size: sentences(list("ขคฆงจชดตนบปม"), *size), "as written"),
        (documents, "stems"),
    ],
    ids=["Chinese", "Thai", "documents"],
)
def test_a_style_is_chosen_shown_and_learned(ecoc, tmp_path, make, chosen):
    rows = write_tsv(tmp_path / "rows.tsv", zip(*make(400, 0)))
    ecoc("train", rows, "--out", tmp_path / "model")
    for path in (rows, tmp_path / "model"):
        assert chosen in json.loads(ecoc("inspect", path, "--json").stdout)["text_features"]
    labels, texts = make(100, 1)
    assert np.mean(dask_ecoc.load(tmp_path / "model").predict(texts).labels[:, 0].astype(str) == labels) > 0.95


def test_a_class_file_keeps_its_word_pairs_though_each_comes_once(ecoc, tmp_path):
    rows = write_tsv(tmp_path / "rows.tsv", zip(*documents(80, 0)))
    (tmp_path / "classes.tsv").write_text("label\tname\n" + "".join(f"{n}\tfirst{n} second{n}\n" for n in range(10)))
    ecoc("train", rows, "--classes", tmp_path / "classes.tsv", "--out", tmp_path / "model")
    model = dask_ecoc.load(tmp_path / "model")
    ordered, swapped = model.predict(["first9 second9", "second9 first9"]).probabilities[:, 0]
    assert model._parts.find(SparseFeaturiser).style.documents and ordered > swapped
