"""Stores that earlier releases wrote must stay usable. Never make a sample again; add a new one beside it.

Release 0.1.0 wrote the first two, 0.2.0 the third, and 0.3.0 the fourth. Only the second has files in `work/`.
`format-1.zip` has two versions, of catalogue(4, 30) and of that with catalogue(range(4, 5), 30).
`format-1-parsed.zip` has one version, of catalogue(4, 60) with ids from 0 and a gate_share of 0.2, and its parsed rows.
`format-1-kept.zip` has kept rows, with a gate_share of 0.2. Its versions are of TOPICS less their last class, of
TOPICS, and of those with RELABELLED. The last is a warm start that the gate rejected.
`format-1-renamed.zip` has two versions, by `corrected_input` and CORRECTING. Only the second has the rename table.
"""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import dask_ecoc
from dask_ecoc.cli import main
from tests.catalogue import catalogue, topics, write_tsv
from tests.retraining.project import Project, shifted

SAMPLE = Path(__file__).parent / "format-1.zip"
TOPICS = topics(12, 20)
RELABELLED = [("new", text) for _, text in TOPICS[::4]]
CORRECTING = '[store]\ngate_share = 0.2\n[input]\nlatest_by_id = true\nrename = "rename.csv"'


def test_it_serves_lists_rolls_back_and_takes_a_new_version(tmp_path, ecoc, scheduler):
    shutil.unpack_archive(SAMPLE, store := tmp_path / "store")
    old_summaries = [json.loads(path.read_text()) for path in (store / "runs").iterdir()]
    labels, texts = zip(*catalogue(5, 1, seed=9))
    assert tuple(dask_ecoc.load(store).predict(list(texts)).labels[:, 0]) == labels
    listed = json.loads(ecoc("versions", store, "--json").stdout)
    assert [(each["start"], each["classes"], each["current"]) for each in listed] == [
        ("full", 4, False),
        ("warm", 5, True),
    ]

    ecoc("rollback", store)
    assert len(dask_ecoc.load(store).classes) == 4

    write_tsv(tmp_path / "rows.tsv", catalogue(6, 30))
    (tmp_path / "job.toml").write_text('train = "rows.tsv"\nout = "store"\n[store]')
    summary = json.loads(ecoc("run", tmp_path / "job.toml", "--json", "--scheduler", scheduler).stdout)
    assert summary["current"] == 3 and "current" in summary["metrics"]["gate"]
    assert "settings changed" not in summary["reason"]
    assert old_summaries and all(old.keys() <= summary.keys() for old in old_summaries)


def test_without_its_rows_it_still_catches_shifted_labels(tmp_path, ecoc):
    project = Project(tmp_path, ecoc)
    shutil.unpack_archive(SAMPLE, project.store)
    project.add("rows.tsv", shifted(catalogue(5, 30)))
    assert "shuffled or shifted" in project.run(exit_code=4)["message"]


def test_its_held_back_rows_are_found_among_its_parsed_rows(tmp_path, ecoc):
    project = Project(tmp_path, ecoc)
    shutil.unpack_archive(SAMPLE.with_name("format-1-parsed.zip"), project.store)
    held = project.versions()[0]["metrics"]["gate"]["new"]["rows"]
    project.add_with_ids("rows.tsv", catalogue(4, 60)[::-1], range(240))
    metrics = project.run("[store]\ngate_share = 0.2")["metrics"]
    assert metrics["earlier"]["new"] == metrics["gate"]["new"] and metrics["gate"]["new"]["rows"] == held


@pytest.fixture
def with_kept_rows(tmp_path, ecoc):
    project = Project(tmp_path, ecoc)
    shutil.unpack_archive(SAMPLE.with_name("format-1-kept.zip"), project.store)
    project.add("rows.tsv", TOPICS)
    return project


def test_kept_rows_are_known_again_and_judge_the_next_version(with_kept_rows):
    project, tables = with_kept_rows, "[store]\ngate_share = 0.2\nmargin = 0.2"
    then = project.versions()[1]["metrics"]["gate"]["new"]
    summary = project.run(tables)
    assert (summary["result"], summary["current"]) == ("unchanged", 2)

    project.add("more.tsv", added := topics(12, 2, seed=1))
    summary = project.run(tables)
    assert summary["current"] == 4 and "written by dask-ecoc 0.2.0" in summary["reason"]
    assert project.held_back(4) - {text for _, text in added} == project.held_back(2)
    now = summary["metrics"]["earlier"]["current"]
    assert now["top1"] == pytest.approx(then["top1"], abs=2 / then["rows"]) and now["rows"] >= then["rows"] - 2

    project.add("last.tsv", topics(12, 2, seed=2))
    assert project.run(tables)["start"] == "warm"


def test_a_warm_start_that_was_left_rejected_is_tried_as_a_full_run(with_kept_rows):
    """A quarter of the rows are in dispute, so the full run's verdict may go either way."""
    with_kept_rows.add("again.tsv", RELABELLED)
    manifest = with_kept_rows.folder / "retrain.toml"
    manifest.write_text('train = "data"\nout = "store"\n[store]\ngate_share = 0.2')
    CliRunner().invoke(main, ["run", str(manifest)], catch_exceptions=False)
    assert [each["start"] for each in with_kept_rows.versions()] == ["full", "warm", "warm", "full"]


def corrected_input(project):
    """Write four classes, a correction of three rows, and a table that renames the first class."""
    rows = catalogue(4, 60)
    project.add_with_ids("1.tsv", rows[-3:] + rows[3:], range(240))
    project.add_with_ids("2.tsv", rows[:3], range(3))
    (project.folder / "rename.csv").write_text(f"old,new\n{rows[0][0]},renamed\n")


def test_corrected_and_renamed_rows_are_known_again(tmp_path, ecoc):
    project = Project(tmp_path, ecoc)
    shutil.unpack_archive(SAMPLE.with_name("format-1-renamed.zip"), project.store)
    corrected_input(project)
    assert project.accuracy([("renamed", text) for _, text in catalogue(1, 5, seed=9)]) == 1
    assert project.run(CORRECTING)["result"] == "unchanged"

    project.add_with_ids("3.tsv", catalogue(range(4, 5), 60), range(240, 300))
    assert project.run(CORRECTING)["current"] == 3 and len(project.classes()) == 5
    assert project.held_back(3) > project.held_back(2)
    ecoc("rollback", project.store, 1)
    assert project.classes() == {label for label, _ in catalogue(4, 1)}
