"""Parsing whole inputs: many small files, files that change or differ, and what the user is told."""

import gzip
import json
import lzma
import os
from contextlib import closing

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import write_deltalake

from dask_ecoc import InputError
from dask_ecoc.dataset.inputs import parse
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage.packing import read_table
from tests.catalogue import catalogue, write_tsv


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


def parsed(work, sources, **options):
    """Parse as a new run does, on a work folder that may have been used before."""
    with closing(Runner(str(work))) as runner:
        return parse(runner, sources, ReadOptions(**options))


def listed(path):
    return list_sources([str(path)])


def column(rows, name):
    return [value for part in rows.parts for value in read_table(part.file)[name].to_pylist()]


def write_small_files(data, numbers):
    for number in numbers:
        write_tsv(data / f"{number}.tsv", [(number, "pan"), (number, "lid")])


def test_small_files_share_parts_in_input_order(tmp_path, data):
    write_small_files(data, range(150))
    write_tsv(data / "70.tsv", [(70, "pan " * 80_000)] * 2)
    rows = parsed(tmp_path / "work", listed(data))
    assert column(rows, "label") == [str(number // 2) for number in range(300)]
    assert len(rows.parts) < 6


def test_small_files_are_parsed_once_wherever_others_are_added(tmp_path, data):
    write_small_files(data, range(0, 280, 2))
    parsed(tmp_path / "work", listed(data))
    write_small_files(data, [1, 201, 999])
    sources = listed(data)
    fresh = parsed(tmp_path / "other work", sources)
    for number in range(0, 280, 2):
        (data / f"{number}.tsv").unlink()  # so they cannot be read again
    again = parsed(tmp_path / "work", sources)
    assert [part.file.checksum for part in again.parts] == [part.file.checksum for part in fresh.parts]


def test_a_changed_small_file_or_a_lost_bundle_is_read_again(tmp_path, data):
    write_small_files(data, range(70))
    first = parsed(tmp_path / "work", listed(data))
    write_tsv(data / "0.tsv", [("new", "pan")])
    os.remove(first.parts[0].file.url.removeprefix("file://"))
    assert column(parsed(tmp_path / "work", listed(data)), "label")[:3] == ["new", "1", "1"]


def test_a_bad_row_in_a_bundle_has_its_file_and_line(tmp_path, data):
    write_small_files(data, range(70))
    write_tsv(data / "33.tsv", [("", "pan")])
    with pytest.raises(InputError, match=r"33\.tsv, line 2"):
        parsed(tmp_path / "work", listed(data))


@pytest.mark.parametrize("files", [1, 70])
@pytest.mark.parametrize("content", ["", "label\ttext\n0\twok\n0\tlid\n", "label\ttext\n\tcut sh"])
def test_a_file_that_changed_since_it_was_listed_stops_the_run(tmp_path, data, files, content):
    write_small_files(data, range(files))
    os.utime(data / "0.tsv", (0, 1))
    sources = listed(data)
    (data / "0.tsv").write_text(content)
    with pytest.raises(InputError, match=r"0\.tsv changed while it was being read"):
        parsed(tmp_path / "work", sources)


def long_lines(count):
    """Give rows of TSV that hardly compress, so that their archive is large enough to be cut."""
    rng = np.random.default_rng(0)
    return [f"{number}\t{rng.bytes(500).hex()}\n" for number in range(count)]


def test_an_archive_is_parsed_by_several_tasks_and_its_second_copy_is_removed(tmp_path, data):
    (data / "a.tsv.xz").write_bytes(lzma.compress("".join(["label\ttext\n", *long_lines(3000)]).encode(), preset=0))
    with closing(Runner(str(tmp_path / "work"), threads=2)) as runner:
        rows = parse(runner, listed(data), ReadOptions())
        assert runner.stages()["parse"]["tasks"] == 4
    assert column(rows, "label") == list(map(str, range(3000)))
    stored = sum(path.stat().st_size for path in (tmp_path / "work").rglob("*") if path.is_file())
    assert stored < 1.01 * sum(part.file.size for part in rows.parts)


@pytest.mark.parametrize("compression", ["gzip", "bz2", None])
def test_quoted_csv_on_an_object_store_is_parsed_by_several_tasks(s3_url, compression):
    url = f"{s3_url}/a.csv" + {"gzip": ".gz", "bz2": ".bz2", None: ""}[compression]
    rows = ['{},"pan\nlid,{}"\n'.format(*line.split()) for line in long_lines(2000)]
    with fsspec.open(url, "wt", compression=compression) as file:
        file.write("".join(["label,text\n", *rows]))
    found = parsed(f"{s3_url}/work", listed(url))
    assert len(found.parts) > 1
    assert column(found, "label") == list(map(str, range(2000)))


def test_the_first_bad_row_of_a_file_is_reported_whichever_block_fails_first(tmp_path, data):
    unlabelled = [line.lstrip("0123456789") for line in long_lines(2000)]
    lines = ["label\ttext\n", *["1\tpan\n"] * 150_000, *unlabelled]  # the first block takes the longest
    (data / "a.tsv.gz").write_bytes(gzip.compress("".join(lines).encode(), 1))
    with closing(Runner(str(tmp_path / "work"), threads=3)) as runner, pytest.raises(InputError, match="line 150002:"):
        parse(runner, listed(data), ReadOptions())


def test_the_rows_of_an_xmc_file_are_counted_over_its_blocks(tmp_path, data):
    rows = "1 0:1 # " + "x" * 1000 + "\n"
    (data / "a.txt").write_text("1200 1 2\n" + rows * 1200)
    assert len(parsed(tmp_path / "work", listed(data) * 2).parts) == 6
    (data / "a.txt").write_text("1200 1 2\n" + rows * 1199)
    with pytest.raises(InputError, match=r"a\.txt: the header says 1,200 rows, found 1,199"):
        parsed(tmp_path / "work", listed(data))


def test_new_labels_of_an_array_are_read(tmp_path, data):
    np.save(data / "a.npy", np.ones((1, 2)))
    for label in ("pans", "glass lids"):
        np.save(data / "a.labels.npy", [label])
        assert column(parsed(tmp_path / "work", listed(data / "a.npy")), "label") == [label]


def test_a_column_that_is_empty_in_one_file_is_missing_there(tmp_path, data):
    (data / "a.csv").write_text("label,x,y,note\na,,1,\n")
    (data / "b.csv").write_text("label,x,y,note\nb,2,,fine\n")
    rows = parsed(tmp_path / "work", listed(data))
    np.testing.assert_array_equal(column(rows, "dense"), [[np.nan, 1], [2, np.nan]])
    assert rows.missing == 2


def test_json_files_may_leave_out_null_keys(tmp_path, data):
    (data / "a.jsonl").write_text('{"label": 1, "x": 1, "y": 2}\n')
    (data / "b.jsonl").write_text('{"label": 1, "y": 4}\n{"label": 1, "x": 5, "y": 6}\n')
    np.testing.assert_array_equal(
        column(parsed(tmp_path / "work", listed(data)), "dense"), [[1, 2], [np.nan, 4], [5, 6]]
    )


def test_files_with_other_columns_are_refused(tmp_path, data):
    (data / "a.csv").write_text("label,x\na,1\n")
    (data / "b.csv").write_text("label,y\nb,2\n")
    with pytest.raises(InputError, match="other feature columns"):
        parsed(tmp_path / "work", listed(data))


def test_options_that_do_not_apply_are_noted_once(ecoc, data):
    for name in "ab":
        pd.DataFrame({"label": ["Pans", "pans"], "x": [1, 2]}).to_parquet(data / f"{name}.parquet")
    said = ecoc("inspect", data, "--delimiter", ";", "--encoding", "cp1252").stderr
    assert said.count("and 1 more file: --encoding, --delimiter do not apply to the parquet format") == 1
    assert "differ from another only in case" in said


def test_row_numbers_that_one_file_shows_are_left_out_of_all(tmp_path, data):
    (data / "a.csv").write_text("label,n,x\n" + "".join(f"a,{n},5\n" for n in range(20)))
    (data / "b.csv").write_text("label,n,x\nb,20,5\n")
    assert column(parsed(tmp_path / "work", listed(data)), "dense") == [[5]] * 21


def test_columns_of_a_saved_model_are_not_the_users_options(ecoc, scheduler, tmp_path):
    (tmp_path / "new.txt").write_text("steel pan\n")
    pd.DataFrame(catalogue(4, 10), columns=["kind", "title"]).to_csv(tmp_path / "a.csv", index=False)
    ecoc("train", tmp_path / "a.csv", "--label-column", "kind", "--out", tmp_path / "model", "--scheduler", scheduler)
    command = ("predict", tmp_path / "model", tmp_path / "new.txt", "--out", tmp_path / "answers.csv")
    assert "not apply" not in ecoc(*command).stderr
    assert "--text-columns does not apply" in ecoc(*command, "--text-columns", "title").stderr


def test_every_command_takes_partitions_and_says_how_many_numbers_are_missing(ecoc, scheduler, tmp_path, data):
    classes = np.arange(200) % 4
    frame = pd.DataFrame({"label": classes, "shop": classes // 2, "x": classes % 2 + np.linspace(0, 0.1, 200)})
    frame.loc[:4, "x"] = np.nan
    frame.to_parquet(data, partition_cols=["label", "shop"])
    columns = ("--numeric-columns", "x", "--categorical-columns", "shop")
    model, answers = tmp_path / "model", tmp_path / "answers.jsonl"
    results = [
        ecoc("train", data, *columns, "--out", model, "--scheduler", scheduler),
        ecoc("predict", model, data, "--out", answers),
        inspected := ecoc("inspect", data, "--json"),
        evaluated := ecoc("evaluate", model, data, "--json"),
    ]
    assert all(result.stderr.count("5 missing numbers in 200 rows") == 1 for result in results)
    assert json.loads(inspected.stdout)["missing_numbers"] == 5
    assert json.loads(evaluated.stdout)["top1"] > 0.95
    assert {json.loads(line)["labels"][0] for line in answers.read_text().splitlines()} == {0, 1, 2, 3}


def test_a_store_follows_the_snapshots_of_a_delta_table(ecoc, scheduler, tmp_path, data):
    def write(rows, **options):
        write_deltalake(data, pa.table(dict(zip(["label", "text"], zip(*rows)))), **options)

    def run():
        return json.loads(ecoc("run", manifest, "--json", "--scheduler", scheduler).stdout)

    manifest = tmp_path / "job.toml"
    manifest.write_text('train = "data"\nout = "store"\n[store]\n')
    write(catalogue(8, 20), partition_by=["label"])
    assert (run()["result"], run()["result"]) == ("promoted", "unchanged")
    write(catalogue(8, 2, seed=1), mode="append")
    summary = run()
    assert summary["start"] == "warm", summary["reason"]


def test_a_store_of_many_small_files_starts_warm_without_parsing_them_again(ecoc, scheduler, tmp_path, data):
    def run():
        return json.loads(ecoc("run", manifest, "--json", "--scheduler", scheduler).stdout)

    manifest = tmp_path / "job.toml"
    manifest.write_text('train = "data"\nout = "store"\n[store]\n')
    for number in range(0, 140, 2):
        write_tsv(data / f"{number}.tsv", catalogue(4, 1, seed=number))
    run()
    old = data / "0.tsv"
    status = old.stat()
    old.write_bytes(b"\0" * status.st_size)  # so that parsing it would fail
    os.utime(old, ns=(status.st_atime_ns, status.st_mtime_ns))
    for number in (1, 999):
        write_tsv(data / f"{number}.tsv", catalogue(4, 1, seed=number))
    summary = run()
    assert summary["start"] == "warm", summary["reason"]
