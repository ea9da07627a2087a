"""Progress bars of `fit`, and the link to the dashboard."""

import os
import pty
import subprocess
import sys
from contextlib import suppress
from urllib.request import urlopen

from jupyter_client.manager import KernelManager

from dask_ecoc.runtime.cluster import cluster_runner
from dask_ecoc.runtime.progress import progress
from dask_ecoc.settings.job import ClusterSettings

FIT = "import dask_ecoc; dask_ecoc.ECOCClassifier().fit(['red pan', 'pan', 'glass lid', 'lid'], [0, 0, 1, 1])"


def test_fit_shows_bars_on_a_terminal():
    ours, theirs = pty.openpty()
    with subprocess.Popen([sys.executable, "-c", FIT], stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        shown = b""
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while piece := terminal.read(4096):
                shown += piece
    assert b"census" in shown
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
    assert "<td>census</td><td><progress" in shown[-2]["text/html"]
    assert shown[-1] == {"text/plain": ""}


def test_the_dashboard_is_linked_and_on_loopback(tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("ECOC_DASHBOARD")
    with cluster_runner(ClusterSettings(workers=1), str(tmp_path)) as runner, progress(runner):
        link = capsys.readouterr().err.removeprefix("dashboard: ").strip()
        assert link.startswith("http://127.0.0.1:")
        with urlopen(link) as page:
            assert b"bokeh" in page.read().lower()
