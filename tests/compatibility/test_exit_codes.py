"""The exit codes of failures. `test_manifests.py` has 4, for a version that was not promoted."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from distributed import LocalCluster


def test_a_failure_of_storage_is_1(ecoc, shell, cluster):
    shell(f"train dense.npy --out model {cluster}")
    for path in Path("model").glob("*.npy"):
        path.write_bytes(path.read_bytes()[:-1])
    result = ecoc("inspect", "model", "--json", exit_code=1)
    assert result.stderr and not result.stdout


@pytest.mark.parametrize(
    "line",
    [
        "inspect absent.csv",
        "inspect awkward.svm",
        "train text.csv",
        "train text.csv --out model --recipe unknown",
        "train text.csv --out model --unknown-flag",
        "predict absent text.csv --out answers.csv",
        "run unknown-key.toml",
        "versions text.csv",
    ],
)
def test_bad_input_or_settings_are_2(ecoc, here, line):
    Path("unknown-key.toml").write_text('train = "text.csv"\nout = "model"\nunknown_key = 1')
    result = ecoc(*line.split(), exit_code=2)
    assert result.stderr and not result.stdout


def test_a_busy_store_is_3_and_an_interruption_is_130(shell):
    """The first run holds the store for as long as it waits for workers, of which its cluster has none."""
    Path("job.toml").write_text('train = "text.csv"\nout = "store"\n[store]\nlease_seconds = 10')
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty:
        line = f"run job.toml --json --scheduler {empty.scheduler_address}"
        first = subprocess.Popen([sys.executable, "-m", "dask_ecoc", *line.split()], stdout=subprocess.PIPE)
        try:
            deadline = time.monotonic() + 60
            while not any(Path("store/heartbeats").glob("*.json")):
                assert first.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            assert json.loads(shell(line, exit_code=3))["result"] == "busy"
            first.terminate()
            summary = json.loads(first.communicate(timeout=60)[0])
        finally:
            first.kill()
            first.wait()
    assert (first.returncode, summary["exit_code"], summary["result"]) == (130, 130, "interrupted")
