"""`ecoc run` on a model store, through the command line and a real cluster."""

import json
import os
import random
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import dask_ecoc
from dask_ecoc.model.store_state import leased
from dask_ecoc.recipes.shared import weights
from dask_ecoc.storage.documents import DocumentFolder
from tests.catalogue import catalogue, topics
from tests.retraining.project import Project

CLASSES = 300


@pytest.fixture(scope="module")
def first(tmp_path_factory, ecoc, scheduler):
    project = Project(tmp_path_factory.mktemp("retrain") / "project", ecoc, scheduler)
    project.add("a.tsv", catalogue(CLASSES - 5, 8))
    project.add("b.tsv", catalogue(range(CLASSES - 5, CLASSES), 8))
    project.summary = project.run()
    shutil.copytree(project.folder, project.folder.with_name("pristine"))
    return project


@pytest.fixture
def project(first):
    """A store with one version."""
    shutil.rmtree(first.folder)
    shutil.copytree(first.folder.with_name("pristine"), first.folder)
    return first


def added_rows(seed=1):
    return catalogue(CLASSES, 1, seed) + catalogue(range(CLASSES + seed - 1, CLASSES + seed), 20)


def test_the_first_run_makes_a_version_that_serves_and_is_described(project, ecoc):
    summary, (version,) = project.summary, project.versions()
    assert (summary["result"], summary["start"], summary["current"]) == ("promoted", "full", 1)
    assert json.loads((project.store / "runs" / f"{summary['run']}.json").read_text()) == summary
    assert project.accuracy(catalogue(CLASSES, 2, seed=9)) > 0.9
    assert [os.path.basename(each["path"]) for each in version["inputs"]["train"]] == ["a.tsv", "b.tsv"]
    assert version["settings"]["model.recipe"] == "grouped"
    assert version["libraries"]["dask-ecoc"] == dask_ecoc.__version__
    assert version["seconds"]["train"] > 0 and version["metrics"]["gate"]["new"]["rows"] > 20
    assert "*       1" in ecoc("versions", project.store).stdout
    assert json.loads(ecoc("evaluate", project.store, project.data, "--json").stdout)["top1"] > 0.9


def test_nothing_changed_needs_no_task_and_a_rewritten_file_only_parsing(project):
    summary = project.run()
    assert (summary["result"], summary["stages"]) == ("unchanged", {})
    project.add("b.tsv", catalogue(range(CLASSES - 5, CLASSES), 8))
    summary = project.run()
    assert (summary["result"], list(summary["stages"])) == ("unchanged", ["parse"])
    assert len(project.versions()) == 1


def test_added_files_alone_are_parsed_and_a_rollback_stands(project, ecoc):
    project.add("0.tsv", added_rows())
    summary = project.run()
    parse, gate = summary["stages"]["parse"], summary["metrics"]["gate"]
    assert (summary["result"], summary["start"]) == ("promoted", "warm")
    assert (parse["tasks"], parse["reused"]) == (6, 4)
    assert gate["new"]["rows"] == gate["current"]["rows"]
    assert project.accuracy(catalogue(range(CLASSES, CLASSES + 1), 20, seed=9)) > 0.8
    assert project.accuracy(catalogue(CLASSES, 2, seed=9)) > 0.9

    ecoc("rollback", project.store)
    summary = project.run()
    assert (summary["result"], summary["version"], summary["current"]) == ("unchanged", 2, 1)
    assert len(project.classes()) == CLASSES
    assert "no earlier version" in ecoc("rollback", project.store, exit_code=2).stderr


def test_a_class_whose_rows_are_gone_is_no_longer_predicted(project):
    (project.data / "b.tsv").unlink()
    summary = project.run()
    assert summary["start"] == "full" and "changed or removed" in summary["reason"] and "b.tsv" in summary["reason"]
    assert len(project.classes()) == CLASSES - 5


def test_changed_settings_mean_a_full_run(project):
    summary = project.run("[store]\nmargin = 1\n[model]\nseed = 1")
    assert (summary["start"], summary["reason"]) == ("full", "settings changed: model.seed")


def test_warm_starts_are_counted_and_retention_spares_their_checkpoints(project):
    tables, starts = "[store]\nwarm_starts = 2\nkeep = 1\ngrace_hours = 0\nmargin = 1", []
    for seed in (1, 2, 3):
        project.add(f"c{seed}.tsv", added_rows(seed))
        summary = project.run(tables)
        starts.append((summary["start"], summary["stages"]["parse"]["tasks"] - summary["stages"]["parse"]["reused"]))
    assert starts == [("warm", 2), ("warm", 2), ("full", 2)] and "warm_starts" in summary["reason"]
    assert [each["number"] for each in project.versions()] == [4]
    assert len(list((project.store / "versions").iterdir())) == 1
    assert {path.parts[-3] for path in project.store.glob("work/*/*/marker.json")} == {"parse"}


@pytest.mark.parametrize("victims", ["versions/*/checkpoint.json", "versions/*/record.json", "work/shard/*/*"])
def test_a_damaged_checkpoint_or_record_means_a_full_run(project, ecoc, victims):
    for path in project.store.glob(victims):
        os.truncate(path, 10)
    project.add("c.tsv", added_rows())
    summary = project.run("[store]\nmargin = 1")
    assert (summary["result"], summary["start"]) == ("promoted", "full") and re.search(
        "checkpoint|record", summary["reason"]
    )
    assert "*       2" in ecoc("versions", project.store).stdout
    assert len(project.classes()) == CLASSES + 1


def test_a_damaged_current_model_is_named_and_then_replaced(project, ecoc):
    victim = max(project.store.glob("versions/*/model/*.npy"), key=os.path.getsize)
    os.truncate(victim, 100)
    with pytest.raises(dask_ecoc.EcocError, match=f"{victim} is missing or damaged"):
        project.classes()
    assert project.run()["current"] == 2
    assert project.accuracy(catalogue(CLASSES, 2, seed=9)) > 0.9
    assert "damaged" in ecoc("rollback", project.store, exit_code=1).stderr


def test_a_worse_version_is_kept_but_not_promoted_however_often_it_is_run(project, ecoc):
    rows = catalogue(CLASSES, 20, seed=7)
    labels = random.Random(0).sample([label for label, _ in rows], len(rows))
    bad = project.add("bad.tsv", [(label, text) for label, (_, text) in zip(labels, rows)])
    tables = "[store]\nmargin = 0.02"
    summary = project.run(tables, exit_code=4)
    assert (summary["result"], summary["version"], summary["current"]) == ("rejected", 2, 1)
    assert summary["start"] == "full" and "rejected a warm start" in summary["reason"]
    assert "much of the input seems mislabelled" in summary["message"]
    assert project.run(tables, exit_code=4)["stages"] == {}
    assert [each["verdict"] for each in project.versions()] == ["promoted", "rejected"]
    bad.unlink()
    assert project.run(tables)["result"] == "unchanged"
    ecoc("rollback", project.store, 2)
    assert [each["current"] for each in project.versions()] == [False, True]


def test_a_rejected_warm_start_gives_way_to_a_full_run_from_which_the_next_goes_on(tmp_path, ecoc, monkeypatch):
    project, rows = Project(tmp_path, ecoc), topics(100, 30)
    project.add("a.tsv", rows)
    project.run()
    project.add("b.tsv", [("new", text) for _, text in rows[::30]])
    with monkeypatch.context() as patch:  # replaying next to nothing ruins the warm start
        patch.setattr(weights, "_REPLAYED_A_ROW", 0)
        patch.setattr(weights, "_LEAST_REPLAYED", 1)
        summary = project.run()
    assert (summary["current"], summary["start"]) == (2, "full") and "rejected a warm start" in summary["reason"]
    assert project.accuracy(topics(100, 5, seed=9)) > 0.95
    (model,) = project.store.glob("versions/0002-*/model")
    assert all(path.name in (model / "model.json").read_text() for path in model.glob("*.npy"))
    project.add("c.tsv", topics(100, 1, seed=1))
    assert project.run()["start"] == "warm"


def test_a_version_that_reads_other_columns_is_not_promoted(project):
    for path in project.data.iterdir():
        path.write_text(path.read_text().replace("label\ttext", "label\ttitle"))
    summary = project.run('[store]\n[input]\ntext_columns = ["title"]', exit_code=4)
    assert "other columns" in summary["message"] and summary["current"] == 1


def test_a_store_keeps_its_columns_when_the_defaults_would_give_others(project):
    for path in list(project.data.iterdir()):
        rows = pd.read_table(path, dtype=str).assign(price=2.5)
        rows.to_parquet(path.with_suffix(".parquet"))
        path.unlink()
    rows.assign(text="new " + rows.text).to_parquet(project.data / "c.parquet")
    summary = project.run()
    assert summary["current"] == 2 and "the features stay those of version 1: 'text'" in summary["notes"]
    assert project.accuracy(catalogue(CLASSES, 2, seed=9)) > 0.9


def test_an_overlapping_run_and_a_failed_one_leave_summaries(project):
    with leased(DocumentFolder(str(project.store)), "other", 3):
        assert project.run(exit_code=3)["result"] == "busy"
    (project.data / "c.tsv").write_text("label\ttext\n\tno label\n")
    summary = project.run(exit_code=2)
    assert (summary["result"], summary["current"]) == ("failed", 1) and "c.tsv" in summary["message"]
    assert len(list((project.store / "runs").iterdir())) == 3


def test_a_manifest_without_a_store_trains_a_model_folder(project, ecoc, scheduler):
    manifest = project.folder / "plain.toml"
    manifest.write_text(f'train = "data/b.tsv"\nout = "plain"\n[cluster]\nscheduler = "{scheduler}"')
    ecoc("run", manifest)
    assert (project.folder / "plain" / "model.json").exists()
    assert "not a model store" in ecoc("versions", project.folder / "plain", exit_code=2).stderr


def test_dense_rows_start_warm_and_other_widths_are_not_promoted(tmp_path, ecoc, scheduler):
    project, rng = Project(tmp_path, ecoc, scheduler), np.random.default_rng(0)

    def write(name, width):
        labels = rng.integers(4, size=300)
        rows = np.c_[labels, 5 * np.eye(width)[labels] + rng.normal(size=(300, width))]
        header = ",".join(["label", *(f"x{n}" for n in range(width))])
        np.savetxt(project.data / name, rows, ["%d"] + ["%.3f"] * width, ",", header=header, comments="")

    write("a.csv", 6)
    project.run()
    write("b.csv", 6)
    summary = project.run()
    assert (summary["current"], summary["start"]) == (2, "warm")
    write("b.csv", 7)
    assert "b.csv" in project.run(exit_code=2)["message"]
    (project.data / "a.csv").unlink()
    write("b.csv", 5)
    assert "cannot be compared" in project.run(exit_code=4)["message"]
