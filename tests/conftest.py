import gc
import os
import re
import shutil
from contextlib import closing
from pathlib import Path

import dask
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_limits
from xdist.scheduler import LoadFileScheduling

import dask_ecoc
from dask_ecoc.cli import main
from dask_ecoc.runtime.runner import Runner
from tests.arrow_storage import arrow_url  # noqa: F401
from tests.azure_server import azure_server, azure_url  # noqa: F401
from tests.s3_server import s3_server, s3_url  # noqa: F401
from tests.sftp_server import sftp_server, sftp_url  # noqa: F401

QUICK_FOLDERS = {
    "bounds",
    "codes",
    "dataset",
    "features",
    "jobs",
    "model",
    "readers",
    "recipes",
    "settings",
    "similarity",
    "storage",
}
# The fault tests take longest, so they start first, and compile the kernels of training. The other processes begin with
# tests that need other kernels, since two would otherwise compile the same ones at once.
FIRST = ["faults", "readers", "bounds", "codes", "storage", "learners", "test_docs.py"]
SERVER_FIXTURES = {"scheduler", "s3_server", "azure_server", "sftp_server"}
# Left to their defaults, idle clusters and idle BLAS threads take about a sixth of the tests' processor time.
QUIET_WHEN_IDLE = {
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "5s",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "500ms",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "ECOC_DASHBOARD": "0",
    "OPENBLAS_THREAD_TIMEOUT": "4",
}


def pytest_configure():
    """Runs before the processes that run the tests are started, so that they and their children inherit this."""
    os.environ.update(QUIET_WHEN_IDLE)


class _FaultsTogether(LoadFileScheduling):
    """Gives a process one file at a time, but all the fault tests at once, since they share costly rehearsals."""

    def _split_scope(self, nodeid):
        return "faults" if nodeid.startswith("tests/faults/") else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return _FaultsTogether(config, log) if config.option.dist == "loadfile" else None


def _folder(item):
    return item.path.relative_to(Path(__file__).parent).parts[0]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Order the tests, and mark as quick those of the lower layers and the recipes that need no cluster or server."""
    items.sort(key=lambda item: FIRST.index(_folder(item)) if _folder(item) in FIRST else len(FIRST))
    for item in items:
        on_server = SERVER_FIXTURES & set(item.fixturenames) or re.search(r"\[.*\b(s3|azure|sftp)\b", item.name)
        if _folder(item) in QUICK_FOLDERS and not on_server:
            item.add_marker(pytest.mark.quick)


def pytest_collection_finish():
    """Runs once the tests have imported their libraries."""
    threadpool_limits(1)  # as in a command; on busy cores, BLAS threads spin while they wait for each other
    gc.freeze()  # or every full collection would search all that was imported


@pytest.fixture(scope="session")
def scheduler():
    """The address of a real two-process cluster that the tests share."""
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with dask.config.set({"distributed.worker.memory.monitor-interval": "5s"}):  # half of what it costs when idle
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, **loopback)
    with cluster:
        yield cluster.scheduler_address


@pytest.fixture
def client(scheduler):
    with Client(scheduler, set_as_default=False) as connected:
        yield connected


@pytest.fixture
def runner(tmp_path):
    """Runs tasks in this process."""
    with closing(Runner(str(tmp_path / "work"))) as local:
        yield local


@pytest.fixture(scope="session")
def ecoc():
    """Runs the command line in this process, and checks its exit code."""

    def run(*arguments, exit_code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return run


@pytest.fixture
def package_copy(tmp_path):
    """A copy of the package, without caches or git, that a Python process started in its parent folder imports."""
    source = Path(dask_ecoc.__file__).parent
    return Path(shutil.copytree(source, tmp_path / "dask_ecoc", ignore=shutil.ignore_patterns("__pycache__")))
