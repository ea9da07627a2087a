"""A run that has ended leaves nothing going on, on threads or on a cluster."""

import time
from concurrent.futures import CancelledError
from contextlib import closing
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client
from distributed.comm import CommClosedError

from dask_ecoc import ECOCClassifier
from dask_ecoc.errors import InputError
from dask_ecoc.runtime import schedulers
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.storage.files import File
from dask_ecoc.storage.temporary import temporary_folder
from dask_ecoc.storage.work import Work, stage
from tests.catalogue import catalogue, write_tsv
from tests.faults.processes import wait_until

MANY = 200


@stage("slow")
def slow(work: Work, log: str, number: int, fails: bool = False) -> File:
    """Leaves a sign of its start. With `fails`, one of the first few does."""
    Path(log, str(number)).touch()
    if fails and len(list(Path(log).iterdir())) in (4, 5):
        raise InputError("bad row")
    time.sleep(0.05)
    return work.write_fields(number=number)


@stage("held")
def held(work: Work, log: str, with_file: bool) -> int:
    Path(log, "started").touch()
    wait_until(Path(log, "released").exists)
    if with_file:
        work.write_fields(late=True)
    return 1


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log").mkdir()
    return tmp_path / "log"


@pytest.fixture(params=["threads", "cluster"])
def maybe_client(request):
    return request.getfixturevalue("client") if request.param == "cluster" else None


def interrupt(log):
    if any(log.iterdir()):
        raise KeyboardInterrupt


def wait_until_idle(client):
    if client:
        wait_until(lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
        wait_until(lambda: not any(client.run(lambda dask_worker: len(dask_worker.state.tasks)).values()))


@pytest.mark.parametrize("ending", [InputError, KeyboardInterrupt])
def test_no_task_starts_after_the_end(maybe_client, tmp_path, log, ending):
    with (
        pytest.raises(ending),
        temporary_folder(tmp_path / "work") as url,
        closing(Runner(url, maybe_client, threads=2)) as runner,
    ):
        tasks = [runner.submit(slow, str(log), number, fails=ending is InputError) for number in range(MANY)]
        runner.guards += [partial(interrupt, log)] * (ending is KeyboardInterrupt)
        runner.result(tasks)
    started = set(log.iterdir())
    wait_until_idle(maybe_client)
    assert set(log.iterdir()) == started and len(started) < MANY - 1
    assert not list(tmp_path.glob("work/*"))


@pytest.mark.parametrize("with_file", [True, False])
def test_a_task_that_outlasts_its_run_writes_neither_file_nor_marker(client, tmp_path, log, monkeypatch, with_file):
    monkeypatch.setattr(schedulers, "STOP_SECONDS", 0)
    with closing(Runner(str(tmp_path / "work"), client)) as runner, pytest.raises(KeyboardInterrupt):
        runner.guards.append(partial(interrupt, log))
        runner.result(runner.submit(held, str(log), with_file))
    (log / "released").touch()
    wait_until_idle(client)
    assert not (tmp_path / "work").exists()


def test_a_client_that_closes_amid_results_holds_up_no_later_run(scheduler, client, tmp_path, log):
    with Client(scheduler, set_as_default=False) as first:
        runner = Runner(str(tmp_path / "first"), first)
        runner.guards.append(lambda: runner.finished and first.close())
        with pytest.raises((CancelledError, CommClosedError)):  # the second, if a result was on its way
            runner.result([runner.submit(slow, str(log), number) for number in range(MANY)])
    runner.close()
    with closing(Runner(str(tmp_path / "second"), client)) as second:
        assert second.result(second.submit(slow, str(log), 1)).size


@pytest.mark.parametrize("command", ["train", "predict", "predict on threads"])
def test_a_command_that_refuses_one_file_of_many_leaves_nothing(ecoc, scheduler, client, tmp_path, command):
    (data := tmp_path / "data").mkdir()
    for number in range(40):
        write_tsv(data / f"{number}.tsv", catalogue(10, 2, number))
    arguments = ["train", data, "--out", tmp_path / "out"]
    if command != "train":
        ecoc("train", data / "1.tsv", "--out", tmp_path / "model", "--scheduler", scheduler)
        arguments = ["predict", tmp_path / "model", data, "--out", tmp_path / "out.csv"]
    (data / "0.tsv").write_text("label\ttext\npans\tsteel pan\tone field too many\n")
    where = [] if command == "predict on threads" else ["--scheduler", scheduler]
    assert "0.tsv" in ecoc(*arguments, *where, "--work", tmp_path / "work", exit_code=2).stderr
    wait_until_idle(client)
    assert not list(tmp_path.glob("work/*")) and not list(tmp_path.glob("out*"))


def block_of_rows(number):
    if number == MANY // 20:
        raise ValueError("a bad block")
    time.sleep(0.02)
    return np.full((2, 3), float(number))


def test_a_fit_with_one_bad_block_leaves_nothing(client, tmp_path):
    blocks = [da.from_delayed(dask.delayed(block_of_rows)(number), (2, 3), float) for number in range(MANY // 5)]
    rows = da.concatenate(blocks)
    with client.as_current(), pytest.raises(ValueError, match="a bad block"):
        ECOCClassifier(work=tmp_path).fit(rows, np.arange(len(rows)) % 2)
    wait_until_idle(client)
    assert not list(tmp_path.iterdir())
