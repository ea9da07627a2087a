import json
import re
from pathlib import Path

import numpy as np
import pytest

from dask_ecoc.model.track_record import Drift, TrackRecord, counts_by_step
from tests.catalogue import write_tsv

DOCUMENTED = (
    (Path(__file__).parents[2] / "docs/predictions.md").read_text("utf-8").split("\n| Key |")[1].partition("\n\n")[0]
)
STRANGERS = [("", f"senior {job} {number}") for job in ("welder", "nurse") for number in range(40)]


def record_of(probabilities):
    zeros = np.zeros(len(probabilities), np.int32)
    return TrackRecord.of(zeros, zeros[:, None], probabilities[:, None], None)


@pytest.mark.parametrize("rows", [1, 5, 30, 1000])
@pytest.mark.parametrize("recorded", [20, 5000])
def test_chance_raises_no_alarm(rows, recorded):
    rng = np.random.default_rng(0)
    for _ in range(100):
        assert not Drift.of(counts_by_step(rng.random(rows)), record_of(rng.random(recorded))).drifted


def test_only_a_large_fall_does():
    usual = np.random.default_rng(0).random(100_000)
    slight, halved, surer = (
        Drift.of(counts_by_step(each), record_of(usual)) for each in (usual * 0.9, usual / 2, usual**0.1)
    )
    assert halved == pytest.approx((0.25, 0.5, 0.5, True), abs=0.01)
    assert not slight.drifted and not surer.drifted
    assert not Drift.of(counts_by_step(np.full(5000, 0.6)), record_of(usual)).drifted  # one row, over and over
    assert Drift.of(counts_by_step(usual), None) == pytest.approx((0.5, None, None, None), abs=0.01)


def test_the_summary(ecoc, folder, tmp_path):
    def summary(rows, *flags):
        return json.loads(
            ecoc("predict", folder / "model", rows, "--out", tmp_path / "a.jsonl", "--json", *flags).stdout
        )

    usual = summary(folder / "test.tsv", "--target-precision", 0.9)
    accepted = [json.loads(line)["accepted"] for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    assert set(usual) == set(re.findall(r"`(\w+)`(?=.* \| )", DOCUMENTED))
    assert (usual["rows"], usual["accepted"], usual["drifted"], usual["notes"]) == (640, np.mean(accepted), False, [])
    assert summary(folder / "train.tsv").items() >= {"accepted": None, "drifted": False}.items()
    strangers = write_tsv(tmp_path / "jobs.tsv", STRANGERS)
    assert summary(strangers, "--min-probability", 0.9).items() >= {"accepted": 0, "drifted": True}.items()
    assert "note: the rows have drifted" in ecoc("predict", folder / "model", strangers).stderr
    assert "need --out FILE" in ecoc("predict", folder / "model", strangers, "--json", exit_code=2).stderr
