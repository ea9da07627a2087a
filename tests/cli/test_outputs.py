"""A command removes or replaces only what it wrote itself, and a folder of predictions is whole."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dask_ecoc
from dask_ecoc.jobs import predict
from dask_ecoc.jobs.prediction_files import MARKER
from dask_ecoc.jobs.train import train
from dask_ecoc.runtime import launch, room
from dask_ecoc.runtime.commands import training_runner
from dask_ecoc.runtime.local_cluster import local_cluster
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.job import ClusterSettings, Job
from dask_ecoc.storage import backends, files
from dask_ecoc.storage.outputs import INCOMPLETE
from tests.catalogue import catalogue, write_tsv


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    rows = write_tsv(folder / "rows.tsv", catalogue(8, 6))
    with closing(Runner(str(folder / "work"))) as runner:
        train(runner, Job(train=(str(rows),), out=str(folder / "model")))
    return folder / "model"


@pytest.fixture(autouse=True)
def project(trained, tmp_path, monkeypatch):
    """The current folder has `model`, and `data` with three files of 8 rows."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained, "model")
    os.mkdir("data")
    for number, name in enumerate("abc"):
        (tmp_path / f"data/{name}.csv").write_text(
            "label,text\n" + "".join(f"{label},{text}\n" for label, text in catalogue(8, 1, number))
        )


@pytest.fixture(params=["disk", "disk, with a hidden file", "s3", "azure", "sftp"])
def answers(request, tmp_path):
    """A folder for predictions."""
    if not request.param.startswith("disk"):
        return request.getfixturevalue(f"{request.param}_url") + "/answers"
    if request.param != "disk":
        files.write("answers/.gitkeep", b"")
    return str(tmp_path / "answers")


def contents(url="."):
    url = files.absolute(url)
    return {name: files.read_if_present(f"{url}/{name}") for name in files.files_below(url)}


def rows_in(url):
    if url.startswith("sftp://"):  # read its folder on this disk: pyarrow's threads cannot share an SFTP connection
        url = files.locate(url)[1]
    filesystem, path = files.locate(url)
    return pq.read_table(path, filesystem=filesystem).num_rows


def refusal(ecoc, *arguments):
    """The message of a command that must be refused, and change nothing."""
    before = contents()
    said = ecoc(*arguments, exit_code=2).stderr
    assert contents() == before
    return said


# Predictions


@pytest.mark.parametrize(
    ("given", "out"),
    [
        ("link.csv", "data/a.csv"),
        ("data/a.csv", "link.csv"),
        ("hard.csv", "data/a.csv"),
        ("data/a.csv", "model/../data/a.csv"),
        ("data/*.csv", "linked/a.csv"),
        ("data", "file://{here}/data/./a.csv"),
    ],
)
def test_no_link_or_spelling_lets_predictions_replace_an_input(ecoc, tmp_path, given, out):
    os.symlink("data/a.csv", "link.csv")
    os.link("data/a.csv", "hard.csv")
    os.symlink("data", "linked")
    before = contents("data")
    said = ecoc("predict", "model", given, "--out", out.format(here=tmp_path), exit_code=2).stderr
    assert "would overwrite the input" in said
    assert contents("data") == before


def test_nor_does_another_name_of_the_protocol(ecoc, azure_url):
    files.write(f"{azure_url}/a.csv", Path("data/a.csv").read_bytes())
    out = azure_url.replace("az://", "abfs://") + "/a.csv"
    assert "would overwrite the input" in refusal(ecoc, "predict", "model", f"{azure_url}/a.csv", "--out", out)


def test_a_file_that_is_named_is_replaced(ecoc):
    ecoc("predict", "model", "data/a.csv", "--out", "data/b.csv")
    assert Path("data/b.csv").read_text().startswith("label_1,")


@pytest.mark.parametrize("name", ["part-0.parquet", "part-000000.parquet"])
@pytest.mark.parametrize("marked", [False, True])
def test_a_users_own_part_file_stays(ecoc, name, marked):
    if marked:
        ecoc("predict", "model", "data", "--out", "sales/")
    os.makedirs("sales", exist_ok=True)
    pq.write_table(pa.table({"month": [1, 2]}), f"sales/{name}")
    assert f"other files, such as {name}" in refusal(ecoc, "predict", "model", "data", "--out", "sales/")


def test_a_folder_without_a_marker_is_known_by_its_columns(ecoc):
    ecoc("predict", "model", "data", "--out", "answers/")
    os.remove(f"answers/{MARKER}")
    ecoc("predict", "model", "data/a.csv", "--out", "answers/")
    assert sorted(os.listdir("answers")) == [MARKER, "part-000000.parquet"]


@pytest.mark.parametrize("out", ["data/answers.csv", "data/answers.jsonl", "data/answers.parquet", "data/answers/"])
def test_predictions_in_the_input_folder_are_not_read(ecoc, out):
    for _ in range(2):
        assert "wrote 24 rows" in ecoc("predict", "model", "data", "--out", out).stdout
    assert "error" in refusal(ecoc, "predict", "model", out, "--out", out)


def test_a_folder_is_replaced_whole(ecoc, answers):
    hidden = set(contents(answers))
    ecoc("predict", "model", "data", "--out", answers)
    assert rows_in(answers) == 24
    ecoc("predict", "model", "data/a.csv", "--out", answers)
    assert rows_in(answers) == 8
    assert set(contents(answers)) == {MARKER, "part-000000.parquet"} | hidden
    assert set(os.listdir()) <= {"answers", "data", "model"}


def test_a_part_that_cannot_be_written_leaves_what_was_there(ecoc, answers, monkeypatch):
    write = predict.write_predictions

    def failing(parts, url, *rest):
        if url.endswith("1.parquet"):
            raise dask_ecoc.EcocError("no room")
        write(parts, url, *rest)

    monkeypatch.setattr(predict, "write_predictions", failing)
    for _ in ("nothing", "earlier predictions"):
        before = contents(answers), sorted(os.listdir())
        ecoc("predict", "model", "data", "--out", answers, exit_code=1)
        assert (contents(answers), sorted(os.listdir())) == before
        ecoc("predict", "model", "data/c.csv", "--out", answers)


# Dies when the first file that holds answers is about to get its name.
KILLED = """
import os, sys
from dask_ecoc.cli import main
from dask_ecoc.storage import backends
move = backends.move
backends.move = lambda storage, source, target: (
    os._exit(9) if os.path.basename(target).startswith(("answers", "part-")) else move(storage, source, target)
)
main(sys.argv[1:])
"""


@pytest.mark.parametrize(("storage", "name"), [("disk", "answers.csv"), ("disk", "answers/"), ("sftp", "answers.csv")])
def test_the_next_run_removes_the_draft_of_a_killed_one(ecoc, request, storage, name):
    folder = "out" if storage == "disk" else request.getfixturevalue("sftp_url")
    command = ("predict", "model", "data", "--out", f"{folder}/{name}")
    ecoc(*command)
    before = contents(folder), sorted(files.names_in(folder))
    assert subprocess.run([sys.executable, "-c", KILLED, *command]).returncode == 9
    left = contents(folder)
    assert any(each.endswith(".unfinished") for each in left) and left.items() > before[0].items()
    ecoc(*command)
    assert (contents(folder), sorted(files.names_in(folder))) == before


def failing_moves(monkeypatch, fails):
    """Have those moves of a finished part fail for whose number, from 0, `fails` is true."""
    move, numbers = backends.move, count()

    def failing(filesystem, source, target):
        if source.endswith(".parquet") and fails(next(numbers)):
            raise OSError("the storage is away")
        move(filesystem, source, target)

    monkeypatch.setattr(backends, "move", failing)


@pytest.mark.parametrize("answers", ["disk, with a hidden file", "s3", "azure", "sftp"], indirect=True)
def test_a_failed_move_is_undone(ecoc, answers, monkeypatch):
    ecoc("predict", "model", "data/c.csv", "data/b.csv", "--out", answers)
    before = contents(answers)
    for failing in (1, 4):
        with monkeypatch.context() as patch:
            failing_moves(patch, failing.__eq__)
            ecoc("predict", "model", "data", "--out", answers, exit_code=1)
        assert contents(answers) == before


@pytest.mark.parametrize("answers", ["disk, with a hidden file", "s3"], indirect=True)
def test_half_a_folder_cannot_be_read_and_the_next_run_mends_it(ecoc, answers, monkeypatch):
    ecoc("predict", "model", "data", "--out", answers)
    before = contents(answers)
    with monkeypatch.context() as patch:
        failing_moves(patch, lambda number: number >= 4)
        assert "earlier files are in" in ecoc("predict", "model", "data", "--out", answers, exit_code=1).stderr
    with pytest.raises(pa.ArrowInvalid, match=INCOMPLETE):
        rows_in(answers)
    ecoc("predict", "model", "data", "--out", answers)
    assert contents(answers) == before
    assert set(os.listdir()) <= {"answers", "data", "model"}


def test_a_link_to_the_folder_and_the_folders_mode_stay(ecoc):
    os.mkdir("private", 0o700)
    os.symlink("private", "answers")
    ecoc("predict", "model", "data", "--out", "answers/")
    assert (os.readlink("answers"), os.stat("private").st_mode & 0o777, rows_in("private")) == ("private", 0o700, 24)


def test_predictions_can_go_to_the_current_folder(ecoc, monkeypatch):
    os.mkdir("answers")
    monkeypatch.chdir("answers")
    ecoc("predict", "../model", "../data", "--out", ".")
    assert rows_in(".") == 24


def test_workers_write_a_folder(ecoc, scheduler):
    ecoc("predict", "model", "data", "--out", "answers/", "--scheduler", scheduler, "--work", "scratch")
    assert rows_in("answers") == 24


# Reports and the demo


def test_a_report_replaces_a_report_but_no_other_page_unless_it_is_named(ecoc):
    ecoc("report", "model")
    ecoc("report", "model/.")
    Path("model.html").write_text("<p>mine</p>")
    assert "is not a report" in refusal(ecoc, "report", "model")
    ecoc("report", "model", "--out", "model.html")
    assert "model report" in Path("model.html").read_text()


def test_a_report_neither_reads_itself_nor_replaces_an_input(ecoc):
    for _ in range(2):
        ecoc("report", "model", "data", "--out", "data/page.html")
    os.link("data/a.csv", "a.html")
    assert "would overwrite the input" in refusal(ecoc, "report", "model", "data/a.csv", "--out", "a.html")
    os.link("model/model.json", "b.html")
    assert "the model's model.json" in refusal(ecoc, "report", "model", "--out", "b.html")


def test_the_demo_keeps_its_data_and_model_and_replaces_only_its_own(ecoc, monkeypatch):
    monkeypatch.setattr("dask_ecoc.jobs.demo_data.CITIES_LEAST_NAMES", 120)
    for _ in range(2):
        ecoc("demo", "--keep", "kept")
    assert sorted(os.listdir("kept")) == ["cities.test.tsv.gz", "cities.train.tsv.gz", "model"]
    Path("kept/cities.test.tsv.gz").write_text("mine")
    assert "is not the demo's data" in refusal(ecoc, "demo", "--keep", "kept")


# Training


def test_a_users_files_in_the_work_folder_stay(ecoc, scheduler):
    os.makedirs("new.ecoc-work/parse")
    shutil.copy("data/a.csv", "new.ecoc-work/parse/rows.csv")
    os.symlink("../data", "new.ecoc-work/census-data")
    ecoc("train", "new.ecoc-work/parse/rows.csv", "data", "--out", "new", "--scheduler", scheduler)
    assert sorted(os.listdir("new.ecoc-work")) == ["census-data", "parse"]
    assert os.listdir("new.ecoc-work/parse") == ["rows.csv"]
    assert len(os.listdir("data")) == 3


def test_training_does_not_read_what_it_would_remove(ecoc):
    os.symlink(next(Path("model").glob("classes.counts.*")), "rows.npy")
    assert "is a file of the model" in refusal(ecoc, "train", "rows.npy", "--out", "model")
    files.write(parsed := f"model.ecoc-work/parse/{'a' * 32}/{'b' * 16}.parquet", b"PAR1")
    assert "is one of the work files" in refusal(ecoc, "train", parsed, "--out", "model")
    assert "--work is inside --out" in refusal(ecoc, "train", "data", "--out", "new", "--work", "new/tmp")


@pytest.mark.parametrize("learner", [[], ["--recipe", "bch", "--learner", "fisher"]])
def test_a_refusal_for_memory_keeps_the_parsed_rows(ecoc, scheduler, monkeypatch, learner):
    command = ("train", "data", "--out", "new", "--scheduler", scheduler, "--json", *learner)
    with monkeypatch.context() as patch:
        if learner:
            patch.setattr("dask_ecoc.recipes.whole_data.recipe.task_bytes", lambda *_: 1 << 50)
        else:
            patch.setattr(room, "WORKER_BYTES", 1 << 50)
        assert "memory" in ecoc(*command, exit_code=2).stderr
    parse = json.loads(ecoc(*command).stdout)["stages"]["parse"]
    assert parse["reused"] == parse["tasks"]
    assert not os.path.exists("new.ecoc-work")


@pytest.mark.parametrize("works", [(None, None), ("one", "two")])
def test_two_trainings_on_one_out_leave_one_whole_model(scheduler, monkeypatch, works):
    monkeypatch.setattr("dask_ecoc.storage.lock.WAIT_SECONDS", 600)

    def run(classes, work):
        rows = write_tsv(Path(f"{classes}.tsv"), catalogue(classes, 4))
        job = Job(train=(str(rows),), out="new", work=work, cluster=ClusterSettings(scheduler=scheduler))
        with training_runner(job) as runner:
            return train(runner, job)

    with ThreadPoolExecutor(2) as threads:
        runs = dict(zip((5, 6), threads.map(run, (5, 6), works)))
    classes = len(dask_ecoc.load("new").classes)
    assert json.loads(Path("new/run.json").read_text())["seconds"] == runs[classes]["seconds"]
    assert all(name in Path("new/model.json").read_text() for name in os.listdir("new") if name.endswith(".npy"))


@pytest.mark.parametrize("storage", ["azure", "sftp"])
def test_a_worker_process_trains_a_model_and_a_store_on_a_server(ecoc, request, monkeypatch, storage):
    monkeypatch.setattr(launch, "start_method", "spawn")  # a fork server would have an earlier environment
    url = request.getfixturevalue(f"{storage}_url")
    files.write(f"{url}/data/rows.tsv", write_tsv(Path("rows.tsv"), catalogue(8, 3)).read_bytes())
    Path("job.toml").write_text(
        f'train = "{url}/data"\nout = "{url}/store"\n[store]\n[model]\nrecipe = "bch"\ncolumns = 15\n'
    )
    with local_cluster(ClusterSettings(workers=1)) as cluster:  # the shared one may lack the server's settings
        there = "--scheduler", cluster.scheduler_address
        ecoc("train", f"{url}/data", "--out", f"{url}/model", "--recipe", "bch", "--columns", "15", *there)
        assert sorted(files.names_in(url)) == ["data", "model"]
        assert json.loads(ecoc("run", "job.toml", "--json", *there).stdout)["result"] == "promoted"
    for model, out in [("model", "a.parquet"), ("store", "a.csv")]:
        ecoc("predict", f"{url}/{model}", f"{url}/data", "--out", f"{url}/{out}", "--work", f"{url}/work")
    assert rows_in(f"{url}/a.parquet") == 24
    assert files.read_if_present(f"{url}/a.csv").count(b"\n") == 25
    assert files.files_below(f"{url}/work") == []
