"""What the commands print, their exit codes, and where their work runs."""

import json
import re
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.cli.inputs import IDS, LABELS, ROWS, write_inputs

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def model(ecoc, tmp_path_factory):
    write_inputs(folder := tmp_path_factory.mktemp("trained"))
    ecoc("train", folder / "text.csv", "--out", folder / "model")
    return folder / "model"


def documented_keys(page):
    """The names in the first column of a page's last table of keys."""
    table = (DOCS / page).read_text("utf-8").rpartition("\n| Key |")[2].partition("\n\n")[0]
    cells = "".join(row.split("|")[1] for row in table.splitlines()[1:])
    names = re.findall(r"`(\w+)`", cells)
    assert names
    return {name.replace("_K", "_5") for name in names}


def test_json_has_the_keys_that_the_docs_list(shell, model):
    def keys(line):
        return set(json.loads(shell(f"{line} --json")))

    of_a_class_file = {"without_rows", "by_level"}
    assert keys(f"evaluate {model} test.csv") == documented_keys("predictions.md") - of_a_class_file
    assert keys("train tags.jsonl --multi-label --out tags") == {
        "seconds",
        "stages",
        "skipped_rows",
        "notes",
        "validation",
    }
    assert keys("evaluate tags tags.jsonl") >= documented_keys("labels.md")
    Path("job.toml").write_text('train = "text.csv"\nout = "store"\n[store]')
    assert keys("run job.toml") >= documented_keys("retraining.md")
    assert keys("audit test.csv --folds 2") == {"rows", "agreeing", "suspects", "pairs"}


@pytest.mark.parametrize("line", ["--version", "-h", "inspect text.csv", "advise dense.npy --try 8"])
def test_results_in_words_go_to_standard_output(shell, line):
    assert shell(line).strip()


def test_help_has_everyday_options_first_and_research_methods_last(shell):
    text = shell("train --help")
    landmarks = ["--out", "--label-column", "--rename", "--encoding", "--workers", "Research methods:", "--learner"]
    places = [text.index(each) for each in landmarks]
    assert places == sorted(places)
    assert "Research methods:" not in shell("predict --help")


def test_every_command_works_on_a_given_cluster(shell, model, scheduler):
    where = f"--scheduler {scheduler} --work scratch"
    for line in (f"evaluate {model} text.csv", "inspect text.csv", "advise dense.npy --try 8"):
        assert json.loads(shell(f"{line} --json {where}"))["rows"] == ROWS
    shell(f"predict {model} text.csv --out answers.parquet {where}")
    table = pq.read_table("answers.parquet")
    assert table.schema.types == [pa.string(), pa.list_(pa.string()), pa.list_(pa.float32())]
    assert [(row["id"], row["labels"][0]) for row in table.to_pylist()] == list(zip(IDS, LABELS))
    shell(f"report {model} text.csv --out page.htm {where}")
    assert "<html" in Path("page.htm").read_text("utf-8")


def test_a_failure_of_storage_is_1(ecoc, here, model):
    for path in Path(shutil.copytree(model, "model")).glob("*.npy"):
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
        "report MODEL --work scratch",
        "run unknown-key.toml",
        "versions text.csv",
    ],
)
def test_bad_input_or_settings_are_2(ecoc, here, model, line):
    Path("unknown-key.toml").write_text('train = "text.csv"\nout = "model"\nunknown_key = 1')
    result = ecoc(*line.replace("MODEL", str(model)).split(), exit_code=2)
    assert result.stderr and not result.stdout
