"""The tutorial's commands and the pages' Python examples, run as they are written."""

import csv
import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_to_pages_and_headings():
    for page in [*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {path}#{anchor}"


def run_script(script, folder):
    """Give what a shell script prints. A server that it leaves behind is killed."""
    environment = os.environ | {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
    environment["no_proxy"] = "*"
    with (folder / "output").open("w") as output:
        shell = subprocess.Popen(
            ["sh", "-ec", script], cwd=folder, env=environment, stdout=output, stderr=output, start_new_session=True
        )
        shell.wait()
    with suppress(ProcessLookupError):
        os.killpg(shell.pid, signal.SIGKILL)
    printed = (folder / "output").read_text("utf-8")
    assert shell.returncode == 0, printed
    return printed


def test_tutorial(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    printed = run_script("".join(blocks("tutorial.md", "sh")).replace("8000", port), tmp_path)
    with (tmp_path / "answers.csv").open(encoding="utf-8") as file:
        accepted = {row["name"]: row["label_1"] for row in csv.DictReader(file) if row["accepted"] == "true"}
    assert accepted == {
        "Nueva Yorc": "New York City, US",
        "Londonas": "London, GB",
        "Sankt Peterburg": "Saint Petersburg, RU",
    }
    assert "Most confused classes" in (tmp_path / "model.html").read_text("utf-8")
    assert "suggested" in (tmp_path / "suspects.csv").read_text("utf-8")
    served = json.loads(re.search(r'{"version".*}', printed)[0])
    assert (served["version"], served["predictions"][0]["labels"][0]) == (1, "London, GB")


def test_several_labels_example():
    exec("".join(blocks("labels.md", "python")), names := {})
    assert sorted(names["classifier"].predict(["steel pan"])[0]) == ["pans", "steel"]


def test_python_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    local = {"MLFLOW_TRACKING_URI": (tmp_path / "runs").as_uri(), "MLFLOW_ALLOW_FILE_STORE": "true"}
    for name, value in (local | {"MLFLOW_DISABLE_TELEMETRY": "true"}).items():
        monkeypatch.setenv(name, value)
    exec("".join(block for block in blocks("python.md", "python") if "tcp://" not in block), names := {})
    assert names["labels"][:, 0].tolist() == ["P", "L"]
    assert (names["metrics"]["top1"], names["best"].label, names["suspects"].row[0]) == (1, "P", 35)
    assert names["answers"].labels[0][0] == "P"
    assert names["classifier"].score(names["X"], names["y"]) > 0.8
