"""A store that release 0.1.0 wrote must stay usable. Never make `format-1.zip` again; add a new sample beside it.

It has two versions, of catalogue(4, 30) and of that with catalogue(range(4, 5), 30), and was saved without `work/`.
`format-1-parsed.zip` has one version, of catalogue(4, 60) with ids from 0 and a gate_share of 0.2, and its parsed rows.
"""

import json
import shutil
from pathlib import Path

import dask_ecoc
from tests.catalogue import catalogue, write_tsv
from tests.retraining.project import Project, shifted

SAMPLE = Path(__file__).parent / "format-1.zip"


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


def test_without_its_rows_it_still_catches_shifted_labels(tmp_path, ecoc, scheduler):
    project = Project(tmp_path, ecoc, scheduler)
    shutil.unpack_archive(SAMPLE, project.store)
    project.add("rows.tsv", shifted(catalogue(5, 30)))
    assert "shuffled or shifted" in project.run(exit_code=4)["message"]


def test_its_held_back_rows_are_found_among_its_parsed_rows(tmp_path, ecoc, scheduler):
    project = Project(tmp_path, ecoc, scheduler)
    shutil.unpack_archive(SAMPLE.with_name("format-1-parsed.zip"), project.store)
    held = project.versions()[0]["metrics"]["gate"]["new"]["rows"]
    project.add_with_ids("rows.tsv", catalogue(4, 60)[::-1], range(240))
    metrics = project.run("[store]\ngate_share = 0.2")["metrics"]
    assert metrics["earlier"]["new"] == metrics["gate"]["new"] and metrics["gate"]["new"]["rows"] == held
