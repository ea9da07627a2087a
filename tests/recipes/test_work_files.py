"""A run removes the files that it has done with, and never one that it, or a later run, then has to make again."""

from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from dask_ecoc.errors import EcocError
from dask_ecoc.jobs.train import fit, train, warm_fit
from dask_ecoc.model.folder import read_description
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import urls_in
from dask_ecoc.settings.job import Job
from dask_ecoc.settings.learning import Settings
from dask_ecoc.storage.files import shown
from dask_ecoc.storage.work import MARKER, Work
from tests.catalogue import catalogue, write_tsv
from tests.cli.inputs import write_inputs
from tests.recipes.dense.clouds import modes
from tests.retraining.project import Project
from tests.training import parsed_texts

ROWS = catalogue(300, 5)
ADDED = catalogue(300, 1, seed=2) + catalogue(range(300, 310), 5)
LIMIT = {"max_size": "300kB"}
RECIPE_STAGES = {"profiles", "index", "grouping", "assign", "train", "rivals", "experts", "calibrate", "pack"}


@pytest.fixture(autouse=True)
def nothing_is_made_again(monkeypatch):
    compute = Runner._compute

    def first_time(runner, phase):
        assert not [runner.lineage.tasks[key].function for key in phase.nodes if key in runner.lineage.results]
        compute(runner, phase)

    monkeypatch.setattr(Runner, "_compute", first_time)


def spare_files(runner, *results):
    """The recipe's files of any size that none of the results refers to. Those that they refer to must all be there."""
    needed = {Path(shown(url)) for url in urls_in(results)}
    assert all(path.exists() for path in needed)
    present = {path for stage in RECIPE_STAGES for path in Path(shown(runner.work)).glob(f"{stage}/*/*")}
    return [path for path in present - needed if path.suffix != ".json" and path.stat().st_size]


@pytest.mark.parametrize("validation", ["held out", "given", "none"])
@pytest.mark.parametrize("settings", [{}, {"quantise": False}], ids=str)
def test_only_the_model_its_trial_and_its_checkpoint_are_left(runner, settings, validation):
    rows = parsed_texts(runner, ROWS[::5] if validation == "none" else ROWS)
    given = parsed_texts(runner, catalogue(300, 1, seed=1)) if validation == "given" else None
    first = fit(runner, rows, given, Settings(**settings))
    assert spare_files(runner, first) == []
    with closing(Runner(runner.work)) as later:
        second = warm_fit(later, first, parsed_texts(runner, ADDED), given, Settings(**settings))
        assert spare_files(later, first, second) == []


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ("text.csv", "--max-size 100kB"),
        ("text.csv", "--recipe bch"),
        ("text.csv", "--compress 8"),
        ("text.csv", "--recipe bch --learner fisher"),
        ("tags.jsonl", "--multi-label --max-size 100kB"),
        ("modes.npy", ""),
        ("modes.npy", "--max-size 60kB"),
        ("modes.npy", "--compress auto"),
    ],
)
def test_no_recipe_needs_a_file_that_has_gone(ecoc, tmp_path, rows, options):
    write_inputs(tmp_path)
    for name, array in zip(["modes.npy", "modes.labels.npy"], modes(20, 8, 2000)):
        np.save(tmp_path / name, array)
    ecoc("train", tmp_path / rows, *options.split(), "--out", tmp_path / "model")
    assert read_description(str(tmp_path / "model"))["parts"]


def test_without_a_warm_start_to_follow_the_shards_go_too(runner):
    fitted = fit(runner, parsed_texts(runner, ROWS), None, Settings(partitions=4), to_go_on=False)
    shards = set(Path(shown(runner.work)).glob("shard/*/*.parquet"))
    assert shards == {Path(shown(shard.file.url)) for shard in fitted.trial.shards}


def test_the_weights_of_row_partitions_go_once_they_are_merged(runner):
    fitted = fit(runner, parsed_texts(runner, catalogue(10, 20)), None, Settings(partitions=128))
    assert runner.stages()["train"]["tasks"] > 8
    assert spare_files(runner, fitted) == []


@pytest.mark.parametrize(("settings", "period"), [({}, 5), (LIMIT, 17)], ids=str)
def test_a_run_that_is_stopped_again_and_again_does_each_task_once(tmp_path, monkeypatch, settings, period):
    rows = str(write_tsv(tmp_path / "rows.tsv", ROWS))

    def run(name):
        with closing(Runner(str(tmp_path / f"{name}-work"))) as runner:
            train(runner, Job(train=(rows,), out=str(tmp_path / name), model=settings))
        return read_description(str(tmp_path / name))

    expected = run("undisturbed")
    plain_run, done, turns = Work.run, [], count(1)

    def stopping(work, function, args):
        is_due = function.stage != "save" and not Path(shown(work.url), MARKER).exists()
        if is_due and next(turns) % period == 0:
            raise EcocError("stopped")
        result = plain_run(work, function, args)
        done.extend([work.url] * is_due)
        return result

    monkeypatch.setattr(Work, "run", stopping)
    found, stops = None, 0
    while not found:
        try:
            found = run("stopped")
        except EcocError as error:
            assert str(error) == "stopped"
            stops += 1
    assert found == expected and stops > 5 and len(done) == len(set(done))


@pytest.mark.parametrize("model", ["", 'max_size = "120kB"', 'recipe = "bch"\ncolumns = 31'])
def test_a_store_goes_through_warm_and_full_runs(ecoc, tmp_path, model):
    project = Project(tmp_path, ecoc)
    starts = []
    for number, rows in enumerate([catalogue(40, 8), catalogue(42, 2, seed=2), catalogue(42, 1, seed=3)]):
        project.add(f"{number}.tsv", rows)
        starts.append(project.run(f"[model]\n{model}\n[store]\nmargin = 1")["start"])
    starts += [project.run(f"[model]\n{model}\npasses = {n}\n[store]\nmargin = 1")["start"] for n in (2, 3)]
    assert starts == ["full", "warm", "warm", "full", "full"]
