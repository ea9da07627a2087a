"""A store of models with several labels a row."""

import json

import numpy as np
import pytest

from tests.catalogue import class_words, tagged, topics, write_jsonl
from tests.labels.test_learning import write_vectors
from tests.retraining.project import Project

TABLES = "[input]\nmulti_label = true\n[store]"


def f1(ecoc, project, path):
    return json.loads(ecoc("evaluate", project.store, path, "--json").stdout)["micro_f1"]


def test_warm_starts_and_the_gate(ecoc, tmp_path):
    project = Project(tmp_path, ecoc)
    rows = tagged(50, 2500)
    write_jsonl(project.data / "a.jsonl", rows)
    project.run(TABLES)
    write_jsonl(project.data / "a.jsonl", [(labels[::-1], text) for labels, text in rows])
    assert project.run(TABLES)["result"] == "unchanged"

    write_jsonl(added := project.data / "b.jsonl", tagged(range(40, 56), 400, seed=1))
    warm = project.run(TABLES)
    assert (warm["start"], warm["result"]) == ("warm", "promoted")
    assert f1(ecoc, project, write_jsonl(tmp_path / "new.jsonl", tagged(range(50, 56), 100, seed=2))) > 0.9
    assert f1(ecoc, project, write_jsonl(tmp_path / "old.jsonl", tagged(50, 200, seed=3))) > 0.95

    write_jsonl(project.data / "a.jsonl", [(labels[:1], text) for labels, text in rows])
    write_jsonl(added, [(labels[-1:], text) for labels, text in tagged(range(40, 56), 400, seed=1)])
    rejected = project.run(TABLES, exit_code=4)
    assert "its mean F1" in rejected["message"]
    assert any("labels a row have fallen" in note for note in rejected["notes"])


def noisy(count, seed):
    """Rows whose labels are often in doubt, and most of whose word pairs occur once."""
    rng = np.random.default_rng(seed)
    filler = [class_words(number)[0] for number in range(1000, 2500)]
    rows = []
    for labels, text in tagged(40, count, seed):
        words = [*text.split(), class_words(rng.integers(40))[0], *rng.choice(filler, 8)]
        rows.append((labels, " ".join(rng.permutation(words))))
    return rows


def test_the_gates_rows_fare_as_new_ones_do(ecoc, tmp_path):
    project = Project(tmp_path, ecoc)
    write_jsonl(project.data / "a.jsonl", noisy(3000, seed=0))
    gate = project.run(f"{TABLES}\ngate_share = 0.2")["metrics"]["gate"]["new"]
    new = write_jsonl(tmp_path / "new.jsonl", noisy(600, seed=1))
    error = json.loads(ecoc("evaluate", project.store, new, "--json").stdout)["calibration_error"]
    assert gate["calibration_error"] < error + 0.03


def test_a_dense_warm_start(ecoc, tmp_path):
    project = Project(tmp_path, ecoc)
    write_vectors(project.data / "a.parquet", 1100, 12_000, seed=1)
    project.run(TABLES)
    write_vectors(project.data / "b.parquet", 1120, 6000, seed=2)
    assert project.run(TABLES)["start"] == "warm"
    assert f1(ecoc, project, write_vectors(tmp_path / "test.parquet", 1120, 300, seed=3)) > 0.8


@pytest.mark.parametrize("passes", [1, 5])
def test_rows_that_come_again_under_a_new_label_leave_a_store_sound(ecoc, tmp_path, passes):
    """A warm start's ranker may overrate the new label. Then the gate sees a loss, and a full run follows."""
    project, tables = Project(tmp_path, ecoc), f"[model]\npasses = {passes}\n{TABLES}"
    rows = [([label], text) for label, text in topics(100, 30)]
    test = write_jsonl(tmp_path / "test.jsonl", [([label], text) for label, text in topics(100, 10, seed=1)])
    write_jsonl(project.data / "a.jsonl", rows)
    project.run(tables)
    before = f1(ecoc, project, test)
    write_jsonl(project.data / "b.jsonl", [(["new"], text) for _, text in rows[::30]])
    summary = project.run(tables)
    assert summary["start"] == "warm" or "the gate rejected a warm start" in summary["reason"]
    assert f1(ecoc, project, test) > before - 0.025 > 0.5
