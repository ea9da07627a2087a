import os
import subprocess
import sys
import threading

import pytest

import dask_ecoc
from dask_ecoc.kernels.cores import default_workers, usable_cores
from tests.catalogue import catalogue


@pytest.fixture
def one_core():
    """Confines this thread, and those that it starts, as taskset would."""
    if not hasattr(os, "sched_setaffinity"):
        pytest.skip("needs Linux")
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    yield
    os.sched_setaffinity(0, cores)


def test_threads_and_workers_follow_cpu_affinity(one_core):
    assert usable_cores() == default_workers() == 1


def test_predicting_on_one_core_starts_no_second_thread(one_core, tmp_path):
    labels, texts = zip(*catalogue(10, 4))
    dask_ecoc.ECOCClassifier().fit(list(texts), list(labels)).save(tmp_path / "model")
    model, started = dask_ecoc.load(tmp_path / "model"), set()
    threading.settrace(lambda *_: started.add(threading.current_thread().name))
    try:
        model.predict(list(texts) * 125)
    finally:
        threading.settrace(None)
    assert len([name for name in started if name.startswith("ThreadPoolExecutor")]) <= 1


def test_counting_cores_imports_no_dask():
    script = "import sys; from dask_ecoc.kernels.cores import usable_cores as u; u(); sys.exit('dask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
