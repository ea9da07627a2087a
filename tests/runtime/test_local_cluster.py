"""Local workers that cannot start end the run, and those that are ended take their own processes along."""

import os
import subprocess
import sys
from pathlib import Path

import dask
import psutil
import pytest

from dask_ecoc.errors import EcocError
from dask_ecoc.runtime import local_cluster
from dask_ecoc.runtime.cluster import cluster_runner
from dask_ecoc.settings.job import ClusterSettings
from dask_ecoc.storage.work import Work, stage
from tests.faults.processes import PATIENCE, is_alive, wait_until

ONE = ClusterSettings(workers=1)


@stage("fatal")
def fatal(work: Work, sign: str) -> int:
    Path(sign).touch()
    os._exit(1)


@stage("parent")
def parent(work: Work, folder: str) -> int:
    child = subprocess.Popen([sys.executable, "-c", f"import time; time.sleep({2 * PATIENCE})"])
    Path(folder, f"{child.pid}.pid").touch()
    return child.wait()


def failing_starts(sign, failure):
    """Workers meet `failure` before they join, once the file `sign` exists."""
    preload = f"import os\ndef dask_setup(worker):\n    if os.path.exists({str(sign)!r}):\n        {failure}\n"
    return dask.config.set({"distributed.worker.preload": [preload]})


def test_workers_that_die_as_they_first_start(tmp_path):
    with (
        failing_starts(tmp_path, "os._exit(1)"),
        pytest.raises(EcocError, match="cannot start the local workers"),
        cluster_runner(ONE, str(tmp_path)),
    ):
        pass


def test_workers_that_die_at_every_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(local_cluster, "_MOST_FRUITLESS_STARTS", 2)
    with (
        failing_starts(tmp_path / "sign", "os._exit(1)"),
        pytest.raises(EcocError, match="the local workers keep dying"),
        cluster_runner(ONE, str(tmp_path)) as runner,
    ):
        runner.result(runner.submit(fatal, str(tmp_path / "sign")))


def test_a_process_that_a_task_has_started_ends_with_the_run(tmp_path):
    children = []
    with cluster_runner(ONE, str(tmp_path / "work")) as runner, pytest.raises(KeyboardInterrupt):

        def interrupt():
            children.extend(psutil.Process(int(path.stem)) for path in tmp_path.glob("*.pid"))
            if children:
                raise KeyboardInterrupt

        runner.guards.append(interrupt)
        runner.result(runner.submit(parent, str(tmp_path)))
    wait_until(lambda: not is_alive(children[0]))


def test_a_worker_that_is_starting_again_is_killed_too(tmp_path, monkeypatch):
    """One that is asked to close instead can print a traceback."""
    killed, kill = [], local_cluster._kill_with_children
    monkeypatch.setattr(local_cluster, "_kill_with_children", lambda pid: (killed.append(pid), kill(pid)))
    sign = tmp_path / "sign"
    slowly = f"os.remove({str(sign)!r}); import time; time.sleep(1)"
    with failing_starts(sign, slowly), local_cluster.local_cluster(ONE) as cluster:
        (nanny,) = cluster.workers.values()
        sign.touch()
        kill(nanny.pid)
        wait_until(lambda: not sign.exists())
        starting = nanny.pid
    assert killed == [starting]
