"""The tutorial's commands and the Python page's examples, run as they are written."""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def test_tutorial(tmp_path):
    environment = os.environ | {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
    script = "".join(blocks("tutorial.md", "sh"))
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    with (tmp_path / "answers.csv").open(encoding="utf-8") as file:
        answers = [row["label_1"] for row in csv.DictReader(file)]
    assert answers == ["New York City, US", "London, GB", "Saint Petersburg, RU"]
    assert "Most confused classes" in (tmp_path / "model.html").read_text("utf-8")


def test_python_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loading, *training, _on_a_cluster = blocks("python.md", "python")
    names = {}
    exec("".join(training), names)
    assert names["classifier"].score(names["X"], names["y"]) > 0.8
    (tmp_path / "kitchen").rename("model")
    exec(loading, names)
    assert names["labels"][:, 0].tolist() == ["pans", "lids"]
