"""Training with --classes, and what predict and evaluate then give."""

import csv
import json
import pickle

import numpy as np
import pyarrow.parquet as pq
import pytest

import dask_ecoc
from dask_ecoc import ECOCClassifier
from dask_ecoc.errors import InputError
from tests.catalogue import catalogue, class_words, write_tsv
from tests.class_files import write_class_file

CLASSES = 320
ROWLESS = {f"c{number:05d}" for number in range(0, CLASSES, 8)}
TRAIN = [row for row in catalogue(CLASSES, 10) if row[0] not in ROWLESS]
TEST = catalogue(CLASSES, 3, seed=1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    write_class_file(folder / "classes.tsv", CLASSES)
    write_tsv(folder / "train.tsv", TRAIN)
    write_tsv(folder / "test.tsv", TEST)
    return folder


def train(ecoc, folder, *arguments, out="other"):
    given = ["--classes", folder / "classes.tsv", "--test", folder / "test.tsv", "--out", folder / out, "--json"]
    return json.loads(ecoc("train", *arguments, *given).stdout)


@pytest.fixture(scope="module")
def run(ecoc, scheduler, folder):
    return train(ecoc, folder, folder / "train.tsv", "--scheduler", scheduler, out="model")


def test_a_class_without_rows_is_predicted_with_honest_probabilities(run, folder):
    assert run["test"]["top1"] > 0.95
    assert run["test"]["without_rows"]["rows"] == 3 * len(ROWLESS)
    assert run["test"]["without_rows"]["top1"] > 0.85
    assert sum(band["rows"] for band in run["test"]["by_frequency"]) == len(TEST) - 3 * len(ROWLESS)
    labels, texts = zip(*(row for row in TEST if row[0] in ROWLESS))
    answers = dask_ecoc.load(folder / "model").predict(list(texts), top=1)
    assert abs(answers.probabilities.mean() - np.mean(answers.labels[:, 0] == labels)) < 0.15


def test_nodes_are_no_classes_and_descriptions_no_rows(ecoc, run, folder):
    facts = json.loads(ecoc("inspect", folder / "model", "--json").stdout)
    assert (facts["classes"], facts["rows"]) == (CLASSES, len(TRAIN))
    assert not run["notes"]


def test_accuracy_by_level(ecoc, run, folder, tmp_path):
    """The rows are labelled as themselves, a sibling, a cousin, a stranger, and no class."""
    text = " ".join(class_words(1)[::-1])
    rows = write_tsv(tmp_path / "a.tsv", [(label, text) for label in ("c00001", "c00002", "c00009", "c00033", "x")])
    metrics = json.loads(ecoc("evaluate", folder / "model", rows, "--json").stdout)
    assert metrics["by_level"] == [{"level": 1, "top1": 0.6}, {"level": 2, "top1": 0.4}, {"level": 3, "top1": 0.2}]
    assert "1: 60.00%  2: 40.00%" in ecoc("evaluate", folder / "model", rows).stdout


@pytest.mark.parametrize("out", ["a.csv", "a.jsonl", "a.parquet"])
def test_predictions_carry_names(ecoc, run, folder, tmp_path, out):
    write_tsv(tmp_path / "new.tsv", [("", " ".join(class_words(8)[::-1]))])
    for _ in range(2):  # the first output is known for one, and is not read as input
        ecoc("predict", folder / "model", tmp_path, "--out", tmp_path / out, "--top", 2, "--names")
    if out == "a.csv":
        (row,) = csv.DictReader((tmp_path / out).read_text().splitlines())
        assert list(row)[:4] == ["label_1", "name_1", "probability_1", "label_2"]
        first = row["label_1"], row["name_1"]
    else:
        row = (
            json.loads((tmp_path / out).read_text())
            if out == "a.jsonl"
            else pq.read_table(tmp_path / out).to_pylist()[0]
        )
        first = row["labels"][0], row["names"][0]
    assert first == ("c00008", class_words(8)[0])
    assert dask_ecoc.load(folder / "model").names["c00008"] == class_words(8)[0]


def test_names_need_a_class_file(ecoc, folder, tmp_path):
    ecoc("train", folder / "test.tsv", "--out", tmp_path / "m")
    refusal = ecoc("predict", tmp_path / "m", folder / "test.tsv", "--out", tmp_path / "a.csv", "--names", exit_code=2)
    assert "trained with --classes" in refusal.stderr


def test_a_class_file_in_the_training_folder_is_refused(ecoc, tmp_path):
    (tmp_path / "data").mkdir()
    write_tsv(tmp_path / "data/rows.tsv", TRAIN)
    path = write_class_file(tmp_path / "data/classes.tsv", 8)
    refusal = ecoc("train", tmp_path / "data", "--classes", path, "--out", tmp_path / "m", exit_code=2)
    assert "is also among the training files" in refusal.stderr


@pytest.mark.parametrize("spelling", ["0{}", "{}.0"])
def test_a_class_file_that_spells_the_labels_otherwise_is_refused(ecoc, tmp_path, spelling):
    rows = write_tsv(tmp_path / "a.tsv", [("101", "red shoes"), ("102", "blue hats"), ("1103", "green pans")])
    listed = f"label,name\n{spelling.format(101)},shoes\n{spelling.format(102)},hats\n1103,pans\n"
    (tmp_path / "c.csv").write_text(listed)
    message = ecoc("train", rows, "--classes", tmp_path / "c.csv", "--out", tmp_path / "m", exit_code=2).stderr
    assert f"such as '101', which the class file writes as '{spelling.format(101)}'" in message


def test_a_short_class_file_alone_is_never_sure(tmp_path):
    (tmp_path / "c.csv").write_text("label,name\n" + "".join(f"{n},{text}\n" for n, text in catalogue(12, 1)))
    fitted = ECOCClassifier(classes=tmp_path / "c.csv").fit([], [])
    assert 0.5 < fitted.predict_proba([text for _, text in catalogue(12, 1)]).max() < 0.7


def test_the_class_file_alone(ecoc, folder):
    metrics = train(ecoc, folder)["test"]
    assert metrics["without_rows"]["rows"] == len(TEST)
    assert metrics["top1"] > 0.9


def test_validation_rows_that_lack_such_classes_do_not_rule_them_out(ecoc, folder, tmp_path):
    validation = write_tsv(tmp_path / "v.tsv", [row for row in catalogue(CLASSES, 5, seed=2) if row[0] not in ROWLESS])
    assert train(ecoc, folder, folder / "train.tsv", "--validation", validation)["test"]["without_rows"]["top1"] > 0.7


def test_a_parent_with_rows_is_a_class_and_unlisted_labels_are_counted(ecoc, folder, tmp_path):
    rows = write_tsv(tmp_path / "a.tsv", [*TRAIN[:90], ("f0", "whatever"), ("y", "one"), ("x", "two")])
    assert "the class file lacks 2 of the training labels: 'x', 'y'" in train(ecoc, folder, rows)["notes"]
    assert {"f0", "f1", "x"} & set(dask_ecoc.load(folder / "other").classes) == {"f0", "x"}


def test_the_taxonomy_feeds_the_bch_recipes_similarity(ecoc, folder, tmp_path):
    """The rows say nothing of the families, yet siblings get closer words than they do without the parents."""
    rows = write_tsv(tmp_path / "a.tsv", [(label, text.split()[1]) for label, text in catalogue(CLASSES, 3)])

    def sibling_distance(parents):
        lines = [f"c{n:05d},{f'f{n // 2}' if parents else ''},\n" for n in range(CLASSES)]
        (tmp_path / "c.csv").write_text(
            "".join(["label,parent,name\n", *lines, *(f"f{n},,x\n" for n in range(160) if parents), "c,,y\n"])
        )
        ecoc(
            "train", rows, "--classes", tmp_path / "c.csv", "--recipe", "bch", "--columns", 31, "--out", tmp_path / "m"
        )
        words = dask_ecoc.load(tmp_path / "m")._parts.scorers[-1].words_of(1 + np.arange(CLASSES))
        return np.mean(words[::2] != words[1::2])

    assert sibling_distance(parents=True) < 0.92 * sibling_distance(parents=False)


def test_a_limit_on_size_counts_the_descriptions(ecoc, folder):
    assert train(ecoc, folder, folder / "train.tsv", "--max-size", "400kB")["test"]["without_rows"]["top1"] > 0.6
    assert sum(each.stat().st_size for each in (folder / "other").iterdir()) <= 400_000


def test_rows_with_categories_and_numbers_too(ecoc, folder, tmp_path):
    for name, rows in (("a.csv", TRAIN), ("b.csv", TEST)):
        lines = (f"{label},{text},s{n % 3},{n % 7}\n" for n, (label, text) in enumerate(rows))
        (tmp_path / name).write_text("label,text,shop,price\n" + "".join(lines))
    columns = ["--text-columns", "text", "--categorical-columns", "shop", "--numeric-columns", "price"]
    given = [tmp_path / "a.csv", "--test", tmp_path / "b.csv", "--classes", folder / "classes.tsv", *columns]
    run = json.loads(ecoc("train", *given, "--out", tmp_path / "m", "--json").stdout)
    assert run["test"]["without_rows"]["top1"] > 0.7
    assert not run["notes"]


def test_rows_without_text_get_names_and_levels(ecoc, folder, tmp_path):
    rng = np.random.default_rng(0)
    lines = (f"c{n % 9:05d},{n % 9 + rng.normal(0, 0.1)},{rng.normal()}\n" for n in range(270))
    (tmp_path / "a.csv").write_text("label,x,y\n" + "".join(lines))
    given = [tmp_path / "a.csv", "--test", tmp_path / "a.csv", "--classes", folder / "classes.tsv"]
    run = json.loads(ecoc("train", *given, "--out", tmp_path / "m", "--json").stdout)
    assert "311 of the class file's classes have no training rows, and the rows no text" in run["notes"][0]
    assert len(run["test"]["by_level"]) == 3
    assert len(dask_ecoc.load(tmp_path / "m").names) == 9


def test_the_estimator(folder, tmp_path):
    labels, texts = map(list, zip(*TRAIN))
    model = ECOCClassifier(classes=folder / "classes.tsv").fit(texts, labels)
    model.save(tmp_path / "m")
    query = [" ".join(class_words(16)[::-1])]
    alone = ECOCClassifier(classes=folder / "classes.tsv").fit([], [])
    for each in (model, pickle.loads(pickle.dumps(model)), ECOCClassifier.load(tmp_path / "m"), alone):
        assert each.classes_.tolist() == [f"c{number:05d}" for number in range(CLASSES)]
        assert each.predict(query).tolist() == ["c00016"]
        assert each.predict_proba(query).argmax() == 16


def test_the_estimator_keeps_integer_labels(tmp_path):
    (tmp_path / "c.csv").write_text("label,name\n2,red apple\n10,green pear\n7,yellow banana\n")
    model = ECOCClassifier(classes=tmp_path / "c.csv").fit(["apples", "pears"], [2, 10])
    assert model.classes_.tolist() == [2, 7, 10]
    assert model.predict(["bananas"]).tolist() == [7]
    (tmp_path / "c.csv").write_text("label,name\n2,red apple\n07,yellow banana\n")
    with pytest.raises(InputError, match="the label '07', which is of another kind"):
        model.fit(["apples", "pears"], [2, 10])
