"""`ecoc run` with every key of a manifest, and the commands for a store."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import dask_ecoc

MANIFESTS = Path(__file__).with_name("manifests")


@pytest.mark.parametrize("name", sorted(path.name for path in MANIFESTS.glob("*.toml")))
def test_a_manifest_trains_the_model_that_it_describes(shell, here, cluster, monkeypatch, name):
    shutil.copy(MANIFESTS / name, here)
    monkeypatch.chdir(here.parent)  # its paths start from its own folder
    shell(f"run {here.name}/{name} {cluster}")
    facts = json.loads(shell(f"inspect {here.name}/out --json"))
    manifest = tomllib.loads((here / name).read_text())
    manifest["model"].pop("similarity", None)  # which a model does not record
    assert facts["settings"].items() >= manifest["model"].items()
    assert facts["classes"] == 4
    assert any(here.glob("scratch/*")) == manifest.get("keep_work", False)


def test_every_default_can_be_spelled_out_with_the_bch_recipe(shell, cluster):
    Path("job.toml").write_text((MANIFESTS / "defaults.toml").read_text().replace('"grouped"', '"bch"'))
    assert json.loads(shell(f"run job.toml --json {cluster}"))["result"] == "promoted"


def test_a_manifest_can_ask_for_a_local_cluster(here):
    Path("job.toml").write_text('train = "dense.npy"\nout = "out"\n[cluster]\nworkers = 1\nmemory_limit = "2GB"')
    done = subprocess.run([sys.executable, "-m", "dask_ecoc", "run", "job.toml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert dask_ecoc.load("out").classes.tolist() == [0, 1, 2, 3]


def test_the_life_of_a_store(shell, scheduler):
    def run(inputs, flags="", exit_code=0):
        store = "margin = 0.1\ngate_share = 0.2\nwarm_starts = 1\nkeep = 3\ngrace_hours = 0.5\nlease_seconds = 30"
        cluster = f'scheduler = "{scheduler}"'
        Path("job.toml").write_text(
            f'train = {inputs}\ntest = ["test.csv"]\nout = "store"\n[cluster]\n{cluster}\n[store]\n{store}'
        )
        summary = json.loads(shell(f"run job.toml --json {flags}", exit_code))
        assert (summary["format"], summary["exit_code"]) == (1, exit_code)
        return summary["result"], summary["start"], summary["version"], summary["current"]

    def current():
        return [each["number"] for each in json.loads(shell("versions store --json")) if each["current"]]

    assert run(["text.csv"]) == ("promoted", "full", 1, 1)
    assert run(["text.csv"], "--workers 1 --memory-limit 2GB") == ("unchanged", None, 1, 1)
    assert run(["text.csv", "more.csv"]) == ("promoted", "warm", 2, 2)
    assert run(["mislabelled.csv"], exit_code=4) == ("rejected", "full", 3, 2)
    assert run(["absent.csv"], exit_code=2)[0] == "failed"

    listed = json.loads(shell("versions store --json"))
    assert [each["verdict"] for each in listed] == ["promoted", "promoted", "rejected"]
    assert dask_ecoc.load(listed[0]["model"]).predict(["pan"]).labels[0, 0] == "pans"
    assert shell("versions store").strip()

    shell("rollback store")
    assert current() == [1]
    assert json.loads(shell("evaluate store text.csv --json"))["top1"] > 0.8
    shell("rollback store 3")
    assert current() == [3]
    assert json.loads(shell("evaluate store text.csv --json"))["top1"] < 0.2
