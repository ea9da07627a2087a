import numpy as np

from dask_ecoc.dataset.draws import DRAWS
from dask_ecoc.dataset.inputs import parse
from dask_ecoc.jobs.train import fit, save
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.retraining import gate
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage.packing import read_table
from tests.catalogue import catalogue, write_tsv


def test_the_gate_gets_exactly_the_rows_that_neither_version_learned(runner, tmp_path):
    """Every class but one has a single row in the first version, which it must learn whatever the row's draw."""
    share, options = 0.25, ReadOptions()
    old = write_tsv(tmp_path / "old.tsv", catalogue(60, 1) + catalogue(1, 30, seed=1))
    new = write_tsv(tmp_path / "new.tsv", catalogue(60, 3, seed=2))
    models, learned = {}, []
    for name, paths in {"current": [old], "new": [old, new]}.items():
        rows = parse(runner, list_sources(paths), options)
        fitted = fit(runner, rows, None, Settings(), share)
        models[name] = save(runner, fitted, f"file://{tmp_path}/{name}", options)
        learned.append(sum(shard.rows for shard in fitted.checkpoint.data.shards))
    tables = [read_table(part.file) for part in rows.parts]
    low = [np.count_nonzero(table["draw"].to_numpy() < share * DRAWS) for table in tables]
    unlearned_old, unlearned_new = len(tables[0]) - learned[0], rows.rows - learned[1]
    assert unlearned_old < low[0]

    judged = gate.score(runner, models, {"train": rows}, share)["gate"]
    spared_by_old, spared_by_new = low[0] - unlearned_old, sum(low) - unlearned_new
    assert judged["new"]["rows"] == judged["current"]["rows"]
    assert sum(low) - spared_by_old - spared_by_new <= judged["new"]["rows"] <= sum(low) - spared_by_old
    assert gate.score(runner, models, {"train": rows, "validation": rows}, share) == {}


def test_a_loss_of_exactly_the_margin_passes_and_test_rows_count_too():
    def both(new):
        return {"new": {"top1": new, "rows": 100}, "current": {"top1": 0.9, "rows": 100}}

    assert gate.objection({"gate": both(0.88)}, 0.02) is None
    assert "100 test rows is 87.00%" in gate.objection({"gate": both(0.95), "test": both(0.87)}, 0.02)
