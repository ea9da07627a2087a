"""Standard input and output, kept columns, the table, and rows as dictionaries."""

import csv
import gzip
import json
import subprocess
import sys
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import dask_ecoc
from dask_ecoc import InputError
from dask_ecoc.cli import main
from dask_ecoc.jobs import predict
from dask_ecoc.storage import files
from tests.catalogue import class_words

NAME, OTHER = (" ".join(reversed(class_words(number))) for number in (3, 40))
CSV = f"Text,shop,labels\n{NAME},=1+1,old\n{OTHER},007,\n"


def piped(given, *arguments, exit_code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=given, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def test_a_real_pipe(folder):
    command = [sys.executable, "-m", "dask_ecoc", "predict", folder / "model", "-", "--out", "-", "--top", "1"]
    done = subprocess.run(command, input=gzip.compress(CSV.encode()), capture_output=True, check=True)
    assert [json.loads(line)["labels"] for line in done.stdout.splitlines()] == [["c00003"], ["c00040"]]


def test_kept_columns(folder, tmp_path):
    flags = "--keep-columns", "shop,labels", "--keep-columns", "text", "--top", 1
    done = piped(CSV, "predict", folder / "model", "-", "--out", "-", "--out-format", "csv", *flags)
    assert [row[:4] for row in csv.reader(done.stdout.splitlines())] == [
        ["shop", "input_labels", "text", "label_1"],
        ["'=1+1", "old", NAME, "c00003"],
        ["007", "", OTHER, "c00040"],
    ]
    piped(CSV, "predict", folder / "model", "-", "--out", tmp_path / "a.parquet", *flags)
    assert pq.read_table(tmp_path / "a.parquet")["shop"].to_pylist() == ["=1+1", "007"]
    refused = piped(CSV, "predict", folder / "model", "-", "--keep-columns", "price", exit_code=2)
    assert "error: standard input: no column 'price'" in refused.stderr


def test_without_out_the_first_rows_are_a_table(folder):
    lines = piped(f"{NAME}\n" * 30, "predict", folder / "model", "-").stdout.splitlines()
    assert lines[0].split() == ["text", "label", "1", "label", "2", "label", "3"]
    assert lines[1].startswith(NAME)
    assert "% c00003" in lines[1]
    assert lines[11:] == ["10 of 30 rows are shown, with up to 3 labels; --out FILE writes all"]


def test_other_commands_read_standard_input(folder):
    given = (folder / "test.tsv").read_text()
    assert json.loads(piped(given, "evaluate", folder / "model", "-", "--json").stdout)["rows"] == 640
    assert "only once" in piped(given, "inspect", "-", "-", exit_code=2).stderr


def test_dictionaries(folder):
    model = dask_ecoc.load(folder / "model")
    answers = model.predict(
        [{"TEXT": NAME, "other": [1]}, {"text": OTHER, "other": "a"}, {"text": 7}, {"text": None}], top=1
    )
    assert answers.labels[:2, 0].tolist() == ["c00003", "c00040"]
    for rows, message in ([{"txet": NAME}], "no key 'text'"), ([{"text": NAME}, NAME], "in one form"):
        with pytest.raises(InputError, match=message):
            model.predict(rows)


def test_a_table_is_not_silently_read_as_lines(folder):
    refused = piped(f"id,title\n1,{NAME}\n", "predict", folder / "model", "-", exit_code=2)
    assert "no column 'text'" in refused.stderr
    notes = piped(f"title\n\n{NAME}\n", "predict", folder / "model", "-").stderr
    assert "note: standard input: each line is read as one text" in notes
    assert "blank lines are not rows" in notes
    assert "note" not in piped(f"{NAME}\n\n", "predict", folder / "model", "-", "--format", "fasttext").stderr


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_kept_columns_of_any_name_and_type(folder, tmp_path, suffix):
    row = {"text": NAME, "labels": ["a b", "é"], "input_labels": {"n": 1}, "size": 2}
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "a.parquet")
    (tmp_path / "a.jsonl").write_text(json.dumps(row))
    flags = "--keep-columns", "labels,input_labels,size", "--out", "-"
    result = json.loads(piped("", "predict", folder / "model", tmp_path / f"a.{suffix}", *flags).stdout)
    kept = {
        "input_input_labels": ["a b", "é"],
        "input_labels": {"n": 1} if suffix == "parquet" else '{"n": 1}',
        "size": 2,
    }
    assert kept.items() <= result.items()


def test_the_file_behind_standard_input_is_not_overwritten(folder, tmp_path):
    (path := tmp_path / "a.csv").write_text(CSV)
    with path.open() as file:
        command = [sys.executable, "-m", "dask_ecoc", "predict", folder / "model", "-", "--out", path]
        done = subprocess.run(command, stdin=file, capture_output=True, text=True)
    assert (done.returncode, path.read_text()) == (2, CSV)
    assert "would overwrite the input" in done.stderr


@pytest.mark.parametrize(("header", "line"), [("", "{}\n"), ("id,text\n", '7,"{}\n"\n'), ("", '{{"text": "{}"}}\n')])
def test_a_row_is_answered_before_the_next_is_written(folder, tmp_path, header, line):
    command = [sys.executable, "-m", "dask_ecoc", "predict", folder / "model", "-", "--out", "-", "--work", tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
        process.stdin.write(header)
        for text, label in [(NAME, "c00003"), (OTHER, "c00040")] * 5:
            process.stdin.write(line.format(text))
            assert json.loads(process.stdout.readline())["labels"][0] == label
        assert len(files.files_below(str(tmp_path))) <= 4  # the request, and those of the last row
        process.stdin.close()
        assert (process.stdout.read(), process.wait()) == ("", 0)


@pytest.mark.parametrize("out_format", ["jsonl", "csv"])
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "parquet"])
def test_a_stream_in_small_blocks_gives_what_its_file_does(folder, tmp_path, monkeypatch, suffix, out_format):
    monkeypatch.setattr("dask_ecoc.readers.pipe.HEAD_BYTES", 100)
    monkeypatch.setattr("dask_ecoc.jobs.predict._PIPED_BYTES", 150)
    frame = pd.DataFrame({"id": range(30), "text": [NAME, f'"{OTHER}",\né'] * 15})
    write = {"csv": frame.to_csv, "parquet": frame.to_parquet}.get(suffix)
    write = write or partial(frame.to_json, orient="records", lines=suffix == "jsonl")
    write(path := tmp_path / f"rows.{suffix}", index=False)
    flags = "--out", "-", "--out-format", out_format, "--top", 2, "--keep-columns", "text"
    streamed = piped(path.read_bytes().rstrip(b"\n"), "predict", folder / "model", "-", *flags)
    assert streamed.stdout == piped("", "predict", folder / "model", path, *flags).stdout
    assert "wrote 30 rows" in streamed.stderr


def test_a_fault_in_a_stream_has_its_line(folder, monkeypatch):
    monkeypatch.setattr("dask_ecoc.readers.pipe.HEAD_BYTES", 100)
    given = "id,text\n" + f"1,{NAME}\n" * 20 + "2,a,b\n"
    command = "predict", folder / "model", "-", "--out", "-"
    refused = piped(given, *command, exit_code=2)
    assert "error: standard input, line 22: expected 2 fields" in refused.stderr
    assert refused.stdout
    assert "standard input, line 22" in piped(given, *command, "--skip-bad-rows").stderr
    for nothing in "", "\n", "id,text\n":
        assert "standard input: no rows" in piped(nothing, *command, exit_code=2).stderr


def test_workers_share_a_block_and_work_beside_the_output(folder, scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr("dask_ecoc.jobs.predict._LEAST_SHARE_BYTES", 100)
    command = "predict", folder / "model", folder / "test.tsv", "--keep-columns", "text", "--top", 1
    alone = piped("", *command, "--out", "-").stdout
    shares, share = [], predict._shares
    monkeypatch.setattr(predict, "_shares", lambda *given: shares.extend(share(*given)) or shares[-1:])
    piped("", *command, "--out", tmp_path / "a.jsonl", "--scheduler", scheduler)
    assert list(map(len, shares)) == [2]
    assert ([*tmp_path.iterdir()], (tmp_path / "a.jsonl").read_text()) == ([tmp_path / "a.jsonl"], alone)
    assert "needs --out or --work" in piped("", *command, "--out", "-", "--scheduler", scheduler, exit_code=2).stderr
    streaming = *command[:2], "-", *command[3:], "--out", "-", "--scheduler", scheduler, "--work", tmp_path
    assert piped((folder / "test.tsv").read_text(), *streaming).stdout == alone
