"""Processes that die, or are stopped, in each stage of a run."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.faults.cases import CASES
from tests.faults.processes import PATIENCE, ROOT, is_alive, wait_until
from tests.faults.traps import VARIABLE


@pytest.mark.parametrize("site", CASES, indirect=True)
def test_a_worker_is_killed_in_every_stage(site):
    site.traps.set("kill", site.stages)
    site.start_cluster(workers=2)
    client, workers = site.start_run(), site.workers

    def replace_the_dead():
        workers[:] = [worker if worker.alive() else site.start_worker() for worker in workers]
        return not client.alive()

    wait_until(replace_the_dead)
    assert json.loads(client.finish())["current"] == 2
    assert not site.traps.pending()
    assert site.predictions() == site.after


@pytest.mark.parametrize("site", CASES, indirect=True)
def test_the_client_is_ended_in_every_stage(site):
    """Warm starts meet Ctrl-C, and full runs SIGKILL."""
    number, exit_code = (signal.SIGINT, 130) if site.case.start == "warm" else (signal.SIGKILL, None)
    site.traps.set("hold", site.stages)
    site.start_cluster()
    for _ in site.stages:
        client = site.run_into_trap()
        client.send(number)
        output = client.finish(exit_code)
        assert exit_code is None or json.loads(output)["result"] == "interrupted"
        site.traps.release()
        site.check_serving()
    site.check_resumes()


def test_the_scheduler_is_killed_in_every_stage(site):
    site.traps.set("hold", site.stages)
    site.start_cluster()
    for _ in site.stages:
        client = site.run_into_trap()
        site.scheduler.kill()
        assert "lost the scheduler" in json.loads(client.finish(1))["message"]
        site.workers[0].kill()
        site.check_serving()
        site.start_cluster()
    site.check_resumes()


def test_a_run_paused_past_its_lease_cannot_promote(site):
    site.write_manifest("lease_seconds = 3")
    site.traps.set("hold", ["train"])
    site.start_cluster()
    paused = site.run_into_trap()
    site.write_manifest()
    assert site.run(exit_code=3)["result"] == "busy"
    paused.send(signal.SIGSTOP)
    site.traps.release()
    assert site.run()["current"] == 2
    paused.send(signal.SIGCONT)
    assert "lost its lease" in json.loads(paused.finish(3))["message"]
    assert site.run()["version"] == 2
    assert site.predictions() == site.after


def test_a_local_cluster_leaves_no_process_however_its_client_ends(site):
    """The command as users start it. Ctrl-C goes to the whole process group, as from a terminal."""
    traps = {VARIABLE: str(site.traps.folder), "DASK_DISTRIBUTED__WORKER__PRELOAD": '["tests.faults.traps"]'}

    def start():
        return subprocess.Popen(
            [sys.executable, "-m", "dask_ecoc", "run", site.manifest, "--workers", "1", "--memory-limit", "4GB"],
            env=os.environ | traps | {"PYTHONPATH": str(ROOT), "TMPDIR": str(site.folder)},
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def survivors(client):
        def belongs(process):
            with suppress(OSError):
                return os.getsid(process.pid) == client.pid

        return [process for process in psutil.process_iter() if belongs(process) and is_alive(process)]

    site.traps.set("hold", ["parse", "census", "featurise"])
    for send, number, exit_code in (
        (os.kill, signal.SIGKILL, -9),
        (os.killpg, signal.SIGINT, 130),
        (os.killpg, signal.SIGTERM, 130),
    ):
        site.traps.arm()
        client = start()
        wait_until(lambda client=client: site.traps.has_struck() or client.poll() is not None)
        listening = {each.laddr.ip for process in survivors(client) for each in process.net_connections()}
        assert listening == {"127.0.0.1"}
        send(client.pid, number)
        stderr = client.communicate(timeout=PATIENCE)[1]
        assert client.returncode == exit_code and "Traceback" not in stderr, stderr
        wait_until(lambda client=client: not survivors(client))
    site.traps.set("kill", ["shard"])
    client = start()
    stderr = client.communicate(timeout=PATIENCE)[1]
    assert client.returncode == 0 and "Traceback" not in stderr and "from an earlier run" in stderr, stderr
    wait_until(lambda: not survivors(client))
    assert not site.traps.pending() and site.predictions() == site.after
