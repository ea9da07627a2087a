"""A store that release 0.1.0 wrote must stay usable. Never make `format-1.zip` again; add a new sample beside it.

It has two versions, of catalogue(4, 30) and of that with catalogue(range(4, 5), 30), and was saved without `work/`.
"""

import json
import shutil
from pathlib import Path

import dask_ecoc
from tests.catalogue import catalogue, write_tsv

SAMPLE = Path(__file__).parent / "format-1.zip"


def test_it_serves_lists_rolls_back_and_takes_a_new_version(tmp_path, ecoc, scheduler):
    shutil.unpack_archive(SAMPLE, store := tmp_path / "store")
    old_summaries = [json.loads(path.read_text()) for path in (store / "runs").iterdir()]
    labels, texts = zip(*catalogue(5, 1, seed=9))
    assert tuple(dask_ecoc.load(store).predict(list(texts)).labels[:, 0]) == labels
    listed = json.loads(ecoc("versions", store, "--json").stdout)
    assert [(each["start"], each["classes"], each["current"]) for each in listed] == [
        ("full", 4, False),
        ("warm", 5, True),
    ]

    ecoc("rollback", store)
    assert len(dask_ecoc.load(store).classes) == 4

    write_tsv(tmp_path / "rows.tsv", catalogue(6, 30))
    (tmp_path / "job.toml").write_text('train = "rows.tsv"\nout = "store"\n[store]')
    summary = json.loads(ecoc("run", tmp_path / "job.toml", "--json", "--scheduler", scheduler).stdout)
    assert summary["current"] == 3 and "current" in summary["metrics"]["gate"]
    assert "settings changed" not in summary["reason"]
    assert old_summaries and all(old.keys() <= summary.keys() for old in old_summaries)
