"""Processes that load one model share its unpacked tables, and leave no file behind."""

import gc
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import dask_ecoc
from dask_ecoc.model import folder
from dask_ecoc.storage.shared import shared
from tests.catalogue import catalogue

HOLDER = """
import sys, numpy, dask_ecoc.storage.shared as sharing
value = sharing.shared("table", lambda: numpy.arange(100_000))
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def place(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path / f"ecoc-models-{os.getuid()}"


def holder():
    process = subprocess.Popen([sys.executable, "-c", HOLDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


def test_one_process_makes_a_value_and_the_last_removes_it(place):
    with holder():
        value = shared("table", lambda: 1 / 0)
    assert value[-1] == 99_999 and [path.name for path in place.iterdir()] == ["table"]
    assert place.stat().st_mode & 0o077 == 0
    del value
    assert not list(place.iterdir())
    with holder():
        pass
    assert not list(place.iterdir())


def test_what_a_killed_process_left_is_never_read(place):
    with holder() as process:
        process.kill()
    os.truncate(place / "table", 100)
    assert shared("table", lambda: np.ones(3)).tolist() == [1, 1, 1]


@pytest.mark.parametrize("fault", ["open to others", "a link", "full"])
def test_an_unfit_folder_gives_a_private_value(place, tmp_path, fault):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    if fault == "a link":
        (tmp_path / "other").mkdir(0o700)
        place.symlink_to(tmp_path / "other")
    elif fault == "open to others":
        place.mkdir()
        place.chmod(0o777)
    else:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 24, limits[1]))
    try:
        value = shared("table", lambda: np.ones(1 << 22))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert value.flags.owndata and not list(place.iterdir())


@pytest.mark.parametrize("storage", ["", "memory://"])
def test_a_shared_model_gives_the_same_answers(place, tmp_path, monkeypatch, storage):
    labels, texts = map(list, zip(*catalogue(300, 4)))
    dask_ecoc.ECOCClassifier(n_jobs=1).fit(texts, labels).save(url := f"{storage}{tmp_path}/model")
    expected = dask_ecoc.load(url).predict(texts)
    monkeypatch.setattr(folder, "_LEAST_SHARED_BYTES", 0)
    models = [dask_ecoc.load(url) for _ in range(2)]
    for found in [model.predict(texts) for model in models]:
        np.testing.assert_array_equal(found.labels, expected.labels)
        np.testing.assert_array_equal(found.probabilities, expected.probabilities)
    (tables,) = place.glob("*._tables")
    assert Path("/proc/self/maps").read_text().count(str(tables)) == 2
    del models
    gc.collect()
    assert not list(place.iterdir())
