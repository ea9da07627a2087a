"""The published sets' downloads and manifests, on small generated files of the same layouts."""

import gzip
import shutil
from pathlib import Path

import click
import numpy as np
import pytest

from dask_ecoc.codes.bch import bch_code
from dask_ecoc.jobs.train import train
from dask_ecoc.model.folder import read_description
from dask_ecoc.settings.manifest import read_manifest
from tasks.download import SOURCES, download

MANIFESTS = Path(__file__).parents[2] / "manifests"
CLASSES = 12


def odp_line(label, rng):
    """Bare and repeated indices."""
    return f"{label} | " + " ".join(
        map(str, [*(35_000 * label + rng.integers(6, size=8)), *rng.integers(422_713, size=8)])
    )


def imagenet_line(label, rng):
    """A tag before the bar, and indices from 0."""
    values = np.random.default_rng(label).normal(size=96) + rng.normal(size=96)
    return f"{label} 'n{rng.integers(10**6)} | " + " ".join(f"{i}:{value:.4f}" for i, value in enumerate(values))


def aloi_line(label, rng):
    """Counts at indices from 1, without the zeros."""
    counts = rng.poisson(np.random.default_rng(label).exponential(size=128) ** 2 / 2)
    return f"{label} | " + " ".join(f"{i}:{count}" for i, count in enumerate(counts, 1) if count)


def run_manifest(runner, root, name):
    (root / "manifests").mkdir()
    job = read_manifest(shutil.copy(MANIFESTS / f"{name}.toml", root / "manifests"))
    assert train(runner, job)["test"]["top1"] > 0.9
    return read_description(str(root / "models" / name))["facts"]


@pytest.mark.parametrize(("name", "line"), [("odp", odp_line), ("imagenet", imagenet_line), ("aloi", aloi_line)])
def test_a_downloaded_set_trains_from_its_manifest(runner, tmp_path, name, line):
    rng, mirror = np.random.default_rng(0), tmp_path / "mirror"
    mirror.mkdir()
    for file_name in SOURCES[name][1]:
        lines = [line(label, rng) + "\n" for label in range(1, CLASSES + 1) for _ in range(25)]
        (mirror / file_name).write_bytes(gzip.compress("".join(lines).encode()))
    paths = download(name, tmp_path / "data", mirror.as_uri())
    shutil.rmtree(mirror)
    assert download(name, tmp_path / "data", mirror.as_uri()) == paths  # nothing is fetched twice
    assert run_manifest(runner, tmp_path, name)["dense"] == (name != "odp")


def test_sun397_trains_from_a_feature_file(runner, tmp_path, monkeypatch):
    monkeypatch.setattr("dask_ecoc.recipes.dense.sizing.PROJECTED_FEATURES", 192)
    rng, labels, folder = np.random.default_rng(0), np.arange(6).repeat(8), tmp_path / "data/sun397"
    means = rng.standard_normal((6, 90_000), np.float32)
    folder.mkdir(parents=True)
    for side in ("train", "test"):
        np.save(folder / f"{side}.npy", means[labels] + rng.random((len(labels), 90_000), np.float32))
        np.save(folder / f"{side}.labels.npy", [f"/a/scene_{label}" for label in labels])
    assert run_manifest(runner, tmp_path, "sun397")["compressed"] == 192


@pytest.mark.parametrize(
    ("name", "classes", "length"),
    [("odp", 105_033, 1014), ("imagenet", 21_841, 1022), ("aloi", 1000, 63), ("sun397", 397, 122)],
)
def test_the_real_class_count_gets_the_published_length(name, classes, length):
    assert len(bch_code(classes, read_manifest(str(MANIFESTS / f"{name}.toml")).model.columns)[1]) == length


@pytest.mark.parametrize("content", [None, b"<html>This domain is for sale</html>"])
def test_a_failed_download_leaves_nothing(tmp_path, content):
    if content:
        (tmp_path / "aloi_train.vw.gz").write_bytes(content)
    with pytest.raises(click.ClickException, match=r"aloi_train\.vw\.gz"):
        download("aloi", tmp_path / "data", tmp_path.as_uri())
    assert not list((tmp_path / "data/aloi").iterdir())
