"""The estimate of progress, its bar, and the link to the dashboard."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

from jupyter_client.manager import KernelManager

import dask_ecoc
from dask_ecoc.runtime.cluster import cluster_runner
from dask_ecoc.runtime.progress import STEPS, Estimate, progress
from dask_ecoc.settings.job import ClusterSettings

FIT = "import dask_ecoc; dask_ecoc.ECOCClassifier().fit(['red pan', 'pan', 'glass lid', 'lid'], [0, 0, 1, 1])"


def test_every_stage_has_plain_words():
    source = "".join(path.read_text("utf-8") for path in Path(dask_ecoc.__file__).parent.rglob("*.py"))
    assert set(re.findall(r'@stage\("(\w+)"', source)) <= {name for step in STEPS for name in step.stages.split()}


def test_the_bar_only_rises_as_phases_and_trainings_are_planned(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("dask_ecoc.runtime.progress.time", SimpleNamespace(monotonic=lambda: clock[0]))
    estimate, stages, seen = Estimate(trainings=2), {}, []
    phases = [("census", 20), ("census", 10), ("featurise", 20), ("profiles", 1), ("train", 150), ("calibrate", 20)]
    for begun, some in enumerate([[("parse", 10)], phases, phases]):
        for name, tasks in some:
            counts = stages.get(name, {"tasks": 0, "finished": 0})
            for done in range(tasks + 1):
                stages = stages | {name: {"tasks": counts["tasks"] + tasks, "finished": counts["finished"] + done}}
                clock[0] += 1
                estimate.update(stages, begun)
                seen.append((estimate.share, estimate.words, estimate.time_left))
    shares = [share for share, *_ in seen]
    assert shares == sorted(shares)
    assert all(abs(share - place / len(seen)) < 0.15 for place, share in enumerate(shares))
    assert (seen[0][1:], seen[150][1:]) == (("reading rows", ""), ("learning", "about 6 min left"))


def test_fit_shows_bars_on_a_terminal():
    ours, theirs = pty.openpty()
    with subprocess.Popen([sys.executable, "-c", FIT], stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        shown = b""
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while piece := terminal.read(4096):
                shown += piece
    assert b"100% done" in shown
    assert "━".encode() in shown


def test_fit_shows_nothing_elsewhere(capfd):
    exec(FIT)
    assert capfd.readouterr() == ("", "")


def test_fit_shows_bars_in_a_notebook(tmp_path):
    kernel = KernelManager(transport="ipc", ip=str(tmp_path / "k"))
    kernel.start_kernel()
    client = kernel.client()
    messages = []
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        client.execute_interactive(FIT, output_hook=messages.append, timeout=300)
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    shown = [each["content"]["data"] for each in messages if each["msg_type"] == "update_display_data"]
    assert "</progress> 100% done" in shown[-2]["text/html"]
    assert shown[-1] == {"text/plain": ""}


def test_the_dashboard_is_linked_and_on_loopback(tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("ECOC_DASHBOARD")
    with cluster_runner(ClusterSettings(workers=1), str(tmp_path)) as runner, progress(runner):
        link = capsys.readouterr().err.removeprefix("dashboard: ").strip()
        assert link.startswith("http://127.0.0.1:")
        with urlopen(link) as page:
            assert b"bokeh" in page.read().lower()
