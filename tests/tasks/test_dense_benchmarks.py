import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import NearestCentroid

from tasks import glyph_peers, scaling
from tasks.generated import write_dense
from tasks.glyphs import FIRST_CHARACTER
from tasks.measure import measure
from tasks.watched import estimates, watch
from tests.recipes.dense.clouds import clouds


def test_the_baselines_agree_with_scikit_learn(tmp_path, monkeypatch):
    monkeypatch.setattr(glyph_peers, "SHRINKAGES", (0,))
    rows, labels = clouds(20, 12, 400)
    for font, pixels in enumerate(np.split(rows, 20)):
        folder = tmp_path / ("train" if font < 10 else "test")
        folder.mkdir(exist_ok=True)
        table = pa.table({"label": [chr(FIRST_CHARACTER + n) for n in range(20)], "features": list(pixels)})
        pq.write_table(table, folder / f"{font}.parquet")
    twins = {glyph_peers.nearest_centroid: NearestCentroid(), glyph_peers.shrunk_lda: LinearDiscriminantAnalysis()}
    for baseline, twin in twins.items():
        expected = twin.fit(rows[:200], labels[:200]).score(rows[200:], labels[200:])
        assert baseline(tmp_path / "train", tmp_path / "test", tmp_path).top1 == pytest.approx(expected)


def test_a_child_process_counts_towards_the_peak():
    holding = "import sys; held = b'x' * (300 << 20); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", holding], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        with measure() as both, measure(child.pid) as alone:
            pass
    assert 300 << 20 < alone.peak_bytes < both.peak_bytes


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_small_workers_learn_generated_rows_within_the_estimate(tmp_path):
    training, test = (write_dense(tmp_path / str(seed), 20_000 >> 4 * seed, 256, 200, seed) for seed in (0, 1))
    result = watch(tmp_path, training, test, "1GB")
    assert result.accuracy[0] > 0.9 and result.restarts == 0
    assert 0.5 < result.stage_bytes["statistics"] / estimates(result.facts)["statistics"] < 1.2


def test_the_imagenet_benchmark_reports_both_ratios(tmp_path, capsys):
    scaling.imagenet(tmp_path, scale=0.02)
    header, _, row = capsys.readouterr().out.strip().splitlines()[-3:]
    found = dict(zip(header.strip("| ").split(" | "), row.strip("| ").split(" | ")))
    assert (found["Rows"], found["Features"], found["Classes"]) == ("12800", "123", "437")
    assert float(found["Top-1"]) > 50 and float(found["Ratio"]) > 1
    assert float(found["Against the rows in 32 bits"]) < 3  # at this size, prototypes are tried too
