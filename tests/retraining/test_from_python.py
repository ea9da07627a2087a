"""`dask_ecoc.Store` does what the store's commands do."""

import pytest
from distributed import Client

import dask_ecoc
from tests.catalogue import catalogue, write_tsv
from tests.retraining.project import shifted

ROWS = catalogue(20, 40)


@pytest.fixture
def store(tmp_path):
    write_tsv(tmp_path / "rows.tsv", ROWS)
    (tmp_path / "retrain.toml").write_text('train = "rows.tsv"\nout = "store"\n[store]')
    return dask_ecoc.Store(tmp_path / "retrain.toml")


def test_runs_promotion_and_rollback(store, tmp_path):
    def answer():
        return dask_ecoc.load(store.path).predict([ROWS[0][1]]).labels[0, 0]

    assert [store.run()["result"] for _ in range(2)] == ["promoted", "unchanged"]
    write_tsv(tmp_path / "rows.tsv", shifted(ROWS))
    summary = store.run()
    assert (summary["result"], summary["version"], summary["current"]) == ("rejected", 2, 1)
    assert store.promote(2) == 2 and answer() == shifted(ROWS)[0][0]
    assert store.rollback() == 1 and answer() == ROWS[0][0]
    assert [each["current"] for each in store.versions()] == [True, False]
    with pytest.raises(dask_ecoc.InputError, match="no version 9"):
        store.promote(9)


@pytest.mark.parametrize("is_current", [True, False])
def test_it_runs_on_the_current_client_or_the_manifests_scheduler(store, tmp_path, scheduler, is_current):
    if not is_current:
        with (tmp_path / "retrain.toml").open("a") as manifest:
            manifest.write(f'\n[cluster]\nscheduler = "{scheduler}"')
    with Client(scheduler, set_as_default=is_current) as client:

        def executed():
            return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

        before = executed()
        assert store.run()["result"] == "promoted"
        assert executed() > before + 10


def test_a_manifest_without_a_store_is_refused(store, tmp_path):
    (tmp_path / "retrain.toml").write_text('train = "rows.tsv"\nout = "model"')
    with pytest.raises(dask_ecoc.InputError, match=r"no \[store\]"):
        store.run()
