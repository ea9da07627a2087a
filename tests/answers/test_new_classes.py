import json

import numpy as np

import dask_ecoc
from tests.answers.fitting import requests
from tests.catalogue import write_tsv


def test_tiny_new_classes_do_not_take_the_rows_of_old_ones_of_even_size(ecoc, tmp_path):
    texts, labels = requests(165, 12)
    asked, _ = requests(150, 10, seed=1)
    (tmp_path / "job.toml").write_text(
        'train = "rows"\nout = "store"\n[store]\ngate_share = 0\n[cluster]\nworkers = 1\n'
    )
    (tmp_path / "rows").mkdir()
    rows = list(zip(labels, texts))
    for name, some in (("old", rows[:1800]), ("new", rows[1800::6])):
        write_tsv(tmp_path / f"rows/{name}.tsv", some)
        summary = json.loads(ecoc("run", tmp_path / "job.toml", "--json").stdout)
    assert summary["start"] == "warm"
    assert np.mean(dask_ecoc.load(tmp_path / "store").predict(asked).labels[:, 0].astype(int) >= 150) < 0.05
