"""Tables as other programs export them give the model that their authors meant, or a word about it."""

import json

import numpy as np
import pandas as pd
import pytest

import dask_ecoc
from tests.answers.fitting import fit, requests
from tests.catalogue import catalogue, tagged, write_jsonl


def clusters(dimensions, labels, seed):
    centres = np.random.default_rng(0).normal(size=(20, dimensions))
    return (centres[labels] + 0.7 * np.random.default_rng(seed).normal(size=(len(labels), dimensions))).round(4)


def accuracy(ecoc, folder, frame_of):
    for name, seed in ("rows.csv", 1), ("test.csv", 2):
        frame_of(seed).to_csv(folder / name, index=False)
    done = ecoc("train", folder / "rows.csv", "--test", folder / "test.csv", "--out", folder / "model", "--json")
    return json.loads(done.stdout)["test"]["top1"]


def test_an_embedding_in_a_cell_is_not_learned_as_text(ecoc, tmp_path):
    y = np.arange(20).repeat(15)
    assert accuracy(ecoc, tmp_path, lambda seed: pd.DataFrame({"label": y, "x": clusters(48, y, seed).tolist()})) > 0.95


def test_the_row_numbers_of_a_sorted_file_are_not_learned(ecoc, tmp_path):
    def frame_of(seed):
        y = np.arange(20).repeat(30) if seed == 1 else np.tile(np.arange(20), 10)
        return pd.DataFrame(clusters(6, y, seed)).add_prefix("size_").assign(label=y).reset_index()

    assert accuracy(ecoc, tmp_path, frame_of) > 0.6


def exports(folder, codes):
    """Write the same rows twice, the second time with their labels as floats."""
    rows = pd.DataFrame({"label": codes * 5, "text": ["steel pan", "glass lid"] * 5}, dtype=object)
    rows.to_csv(march := folder / "march.csv", index=False)
    rows.astype({"label": float}).to_csv(april := folder / "april.csv", index=False)
    return march, april


@pytest.mark.parametrize("options", [[], ["--multi-label"]])
def test_one_number_never_becomes_two_classes(ecoc, tmp_path, options):
    command = "train", *exports(tmp_path, [101, 102]), *options, "--out", tmp_path / "model"
    assert "'101' and '101.0' are one number" in ecoc(*command, exit_code=2).stderr


@pytest.mark.parametrize("order", [1, -1])
def test_a_test_row_finds_its_number_in_either_spelling(ecoc, tmp_path, order):
    train, test = exports(tmp_path, [101, 102])[::order]
    done = ecoc("train", train, "--test", test, "--out", tmp_path / "model", "--json")
    assert json.loads(done.stdout)["test"]["top1"] == 1


def test_a_final_zero_is_part_of_a_code_where_others_have_fractions(ecoc, tmp_path):
    assert json.loads(ecoc("inspect", *exports(tmp_path, [250, 250.1]), "--json").stdout)["classes"] == 3


def test_a_class_file_without_the_training_labels_is_refused(ecoc, tmp_path):
    rows = pd.DataFrame(catalogue(8, 5), columns=["label", "text"])
    rows.to_csv(tmp_path / "rows.csv", index=False)
    pd.DataFrame({"label": "<" + rows.label[::5] + ">", "name": "pan"}).to_csv(tmp_path / "classes.csv", index=False)
    command = "train", tmp_path / "rows.csv", "--classes", tmp_path / "classes.csv", "--out", tmp_path / "model"
    assert "the class file has only 0 of the 8 training labels" in ecoc(*command, exit_code=2).stderr


def test_min_probability_gives_every_label_that_reaches_it(ecoc, tmp_path):
    rows = tagged(30, 500, most=16)
    path, folder = write_jsonl(tmp_path / "rows.jsonl", rows), tmp_path / "model"
    ecoc("train", path, "--multi-label", "--out", folder)
    likely = (dask_ecoc.load(folder).predict([text for _, text in rows], top=30).probabilities >= 0.4).sum(axis=1)
    assert likely.max() > 10

    def counts(*options):
        lines = ecoc("predict", folder, path, "--min-probability", 0.4, "--out", "-", *options).stdout.splitlines()
        return [len(json.loads(line)["labels"]) for line in lines]

    assert counts() == likely.tolist()
    assert counts("--top", 10) == np.minimum(likely, 10).tolist()
    header = ecoc(
        "predict", folder, path, "--min-probability", 0.4, "--out", "-", "--out-format", "csv"
    ).stdout.split()[0]
    assert header.endswith(f"probability_{likely.max()}")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_empty_text_gets_no_labels_where_most_rows_have_none():
    texts, topics = requests(32, 40)
    classifier = fit(texts, pd.Series([[f"t{topic}"] if topic < 8 else [] for topic in topics]))
    assert list(classifier.predict([""])[0]) == []
