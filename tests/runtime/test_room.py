import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from dask_ecoc.dataset.data import Shape
from dask_ecoc.errors import InputError
from dask_ecoc.jobs.train import train
from dask_ecoc.model.folder import read_description
from dask_ecoc.recipes.choose import choose
from dask_ecoc.recipes.shared import class_blocks
from dask_ecoc.runtime import room
from dask_ecoc.runtime.room import WORKER_BYTES, Need, require_room, task_room
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.job import Job
from dask_ecoc.settings.learning import Settings
from tasks.generated import write_sparse

GLYPHS = Shape(418_040, 1024, 20_902, 418_040 * 1024, True)
IMAGENET = Shape(12_800_000, 6144, 21_841, 12_800_000 * 6144, True)
ODP = Shape(1_084_404, 422_712, 105_033, 1_084_404 * 300, False)
TEN_ODPS = Shape(10 * ODP.rows, ODP.features, 10 * ODP.classes, 10 * ODP.values, False)


@pytest.fixture(scope="module")
def small_cluster():
    """One worker of 1 GB. It lives in this process, whose own memory must not pause it."""
    lenient = {f"distributed.worker.memory.{name}": False for name in ("target", "spill", "pause")}
    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with (
        dask.config.set(lenient),
        LocalCluster(
            n_workers=1, threads_per_worker=1, memory_limit="1GB", processes=False, protocol="tcp", **loopback
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def small(small_cluster, tmp_path):
    return Runner(str(tmp_path / "work"), small_cluster)


def needs(shape, settings):
    return choose(settings, shape.features if shape.dense else 0).memory(shape)


def test_a_task_has_the_limit_less_the_idle_worker(small):
    assert task_room(small) == 950_000_000 - WORKER_BYTES


@pytest.mark.parametrize(
    ("shape", "settings", "remedy"),
    [
        (IMAGENET, {}, "--compress"),
        (TEN_ODPS, {}, "--memory-limit"),
        (ODP, {"recipe": "bch", "quantise": False}, "--columns"),
    ],
)
def test_a_refusal_names_the_need_and_the_remedy(small, shape, settings, remedy):
    with pytest.raises(InputError, match=rf"about [\d.]+ GB for the \w+ stage, but a worker has 1 GB.*{remedy}"):
        require_room(small, needs(shape, Settings(**settings)), str(shape))


def test_the_machine_has_the_memory_that_dask_finds():
    assert room.machine_memory() == MEMORY_LIMIT


def test_threads_share_the_machine_and_fewer_run_if_a_stage_needs_it(tmp_path, monkeypatch):
    monkeypatch.setattr(room, "machine_memory", lambda: 1_000_000_000)
    runner, free = Runner(str(tmp_path), threads=8), 950_000_000 - WORKER_BYTES
    assert task_room(runner) == free // 8
    require_room(runner, {"train": Need(free // 3)}, "these rows")
    assert task_room(runner) == free // 3
    assert runner.notes == ["using 3 of 8 threads, since the train stage has memory for no more"]
    with pytest.raises(InputError, match=r"about 1.1 GB for the train stage, but this machine has 1 GB.*--compress"):
        require_room(runner, {"train": Need(free + 1, "use --compress")}, "these rows")


def test_what_fits_is_let_through_and_compression_counts(small):
    for shape, settings in ((GLYPHS, Settings()), (IMAGENET, Settings(compress=256))):
        require_room(small, needs(shape, settings), str(shape))
        assert max(need.size for need in needs(shape, settings).values()) > task_room(small) / 2


def test_a_run_is_refused_before_any_row_is_featurised(small, tmp_path):
    np.save(tmp_path / "rows.npy", np.eye(4, 8000))
    np.save(tmp_path / "rows.labels.npy", [0, 0, 1, 1])
    with pytest.raises(InputError, match="8,000 features and 2 classes need"):
        train(small, Job(train=(str(tmp_path / "rows.npy"),), out=str(tmp_path / "model")))
    assert set(small.stages()) == {"parse", "census"}


@pytest.mark.parametrize("recipe", ["grouped", "bch"])
def test_smaller_blocks_of_sparse_classes_give_the_same_model(tmp_path, monkeypatch, recipe):
    rows, models, tasks = write_sparse(tmp_path / "rows", 1000, 5000, 40), [], []
    for values in (1 << 20, 3000):
        monkeypatch.setattr(class_blocks, "BLOCK_VALUES", values)
        job = Job(train=(str(rows),), out=str(tmp_path / f"model-{values}"), model=Settings(recipe=recipe))
        tasks.append(train(Runner(str(tmp_path / f"work-{values}")), job)["stages"]["profiles"]["tasks"])
        models.append(read_description(job.out))
    assert tasks[0] < tasks[1]
    assert models[0] == models[1]
