"""Data sets as they are handed out."""

import gzip
import json

import numpy as np
import pytest
import scipy.sparse as sp

from dask_ecoc import InputError
from dask_ecoc.readers.class_file import read_class_file
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.settings.reading import ReadOptions
from tests.readers.outcome import read, refusal

X = np.array([[0, 2, 0], [0, 0, 0], [0.5, 0, 1]], np.float32)
Y = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0]], np.float32)
PAIRS = [(["0", "2"], {1: 2}), ([], {}), (["1"], {0: 0.5, 2: 1})]


def listed(path):
    return [source.name for source in list_sources([str(path)])]


@pytest.mark.parametrize(
    ("training", "other"),
    [
        (["train.jsonl"], ["test.jsonl"]),
        (["default/train/0000.jsonl", "default/train/0001.jsonl"], ["default/test/0000.jsonl"]),
        (["data/train-00000-of-00002.csv", "data/train-00001-of-00002.csv"], ["data/validation-00000-of-00001.csv"]),
        (["split=train/label=test/a.csv"], ["split=dev/label=test/a.csv"]),
        (["Eurlex_Train.txt"], ["Eurlex_Test.txt"]),
        (["TrainData.csv"], ["EvalData.csv"]),
        (["dev_trainset.csv"], ["dev_testset.csv"]),
        (["de/train.csv", "en/train.csv"], ["de/test.csv", "en/test.csv"]),
        (["a_train.csv", "b_train.csv"], ["a_holdout.csv"]),
        (["set=train/a.csv"], ["set=test/a.csv"]),
        (["news20"], ["news20.t"]),
        (["train.csv"], ["test.csv", "a.csv", "b.csv", "c.csv"]),
        (["trn.json.gz"], ["tst.json.gz", "lbl.json.gz"]),
    ],
)
def test_a_folder_of_several_splits_is_refused_with_the_path_to_give(file, tmp_path, training, other):
    paths = [str(file(f"set/{name}", "")) for name in training + other]
    with pytest.raises(InputError, match="both training rows and other splits") as caught:
        listed(tmp_path / "set")
    assert listed(str(caught.value).split("'")[1]) == paths[: len(training)]
    assert len(list_sources(paths)) == len(paths)


@pytest.mark.parametrize(
    "names",
    [
        ["label=train/a.csv", "label=test/a.csv"],
        ["bus.csv", "car.csv", "ship.csv", "test_track.csv", "train.csv"],
        ["trainers.csv", "contest.csv"],
        ["train/a.csv", "train/b.csv"],
    ],
)
def test_other_names_are_no_splits(file, tmp_path, names):
    for name in names:
        file(f"test/{name}", "")
    assert len(listed(tmp_path / "test")) == len(names)


def test_what_describes_a_set_is_passed_over(file, tmp_path):
    for name in ("README.md", "readme.txt", "LICENSE", "Licence-MIT.txt", "CITATION.cff", "dataset_infos.json"):
        file(name, "")
    for name in ("LICENSE-2.0.txt", "README.en.txt", "Read Me.txt", "NOTICE", "load.py", "dataset-metadata.json"):
        file(name, "")
    data = [str(file(name, "")) for name in ("license-A.csv", "license.csv", "license_plates.txt", "rows.txt")]
    assert listed(tmp_path) == data
    assert listed(tmp_path / "readme.txt") == [str(tmp_path / "readme.txt")]


@pytest.mark.parametrize("given", ["X.trn.npz", "tfidf/X.trn.npz", "X.npz"])
@pytest.mark.parametrize("layout", [sp.csr_matrix, sp.csc_matrix, sp.coo_matrix])
def test_a_pair_of_scipy_matrices(tmp_path, given, layout):
    (path := tmp_path / given).parent.mkdir(exist_ok=True)
    sp.save_npz(path, layout(X))
    assert "no labels" in refusal(path, [1])
    sp.save_npz(tmp_path / path.name.replace("X", "Y"), layout(Y))
    for named in (path, tmp_path):
        outcome = read(named, [1], multi_label=True)
        assert (outcome.pairs, outcome.report.integer_labels) == (PAIRS, True)
    assert "row 1: several labels" in refusal(path, [1])


def test_dense_features_with_sparse_labels(tmp_path):
    np.save(tmp_path / "X.trn.npy", X)
    sp.save_npz(tmp_path / "Y.trn.npz", sp.csr_matrix(np.eye(3)[::-1]))
    assert read(tmp_path).pairs == list(zip("210", X.tolist()))


def test_labels_that_are_saved_as_y(tmp_path):
    np.save(tmp_path / "X_train.npy", X)
    np.save(tmp_path / "y_train.npy", [4, 5, 6])
    assert read(tmp_path).pairs == list(zip("456", X.tolist()))


def test_what_is_no_sound_matrix_is_refused(tmp_path):
    np.savez(path := tmp_path / "X.npz", X=X)
    assert "save_npz" in refusal(path, [1], labelled=False)
    np.savez(path, format=b"csr", shape=(1, 2), data=[1.0], indices=[9], indptr=[0, 1])
    assert "save_npz" in refusal(path, [1], labelled=False)


def test_a_pair_of_sparse_text_files(file, tmp_path):
    features = file("trn_X_Xf.txt", "3 3\n1:2\n\n0:0.5 2:1\n\n")
    file("trn_X_Y.txt", "3 3\n0:1 2:1.000\n\n1:1")
    assert read(features, multi_label=True).pairs == read(tmp_path, multi_label=True).pairs == PAIRS
    assert "line 2: several labels" in refusal(features)
    assert "line 3: index 3 is beyond" in refusal(file(features.name, "3 3\n\n3:1\n\n"))
    assert "the header says 3 rows, found 2" in refusal(file(features.name, "3 3\n1:1\n1:1\n"))


@pytest.mark.parametrize(
    ("body", "labels"),
    [("0 1:1\n \n1 0:1\n", [["0"], [], ["1"]]), ("\n0 1:1\n\n\n\n", [[], ["0"], []])],
)
def test_an_xmc_row_may_have_neither_labels_nor_features(file, body, labels):
    assert read(file("a.txt", "3 2 2\n" + body), multi_label=True).labels == labels


def test_the_labels_of_the_xmc_repository_are_a_class_file(file):
    lines = [json.dumps({"uid": f"B{n}", "title": f"pan {n}", "content": "steel"}) for n in range(11)]
    path = file("lbl.json.gz", gzip.compress("\n".join(lines).encode()))
    table, report = read_class_file(list_sources([str(path)]), ReadOptions())
    assert table.to_pylist()[2] == {"label": "10", "name": "pan 10", "text": "steel", "parent": -1}
    assert (len(table), report.integer_labels, report.warnings) == (11, True, [])
