"""Real `ecoc`, `dask scheduler` and `dask worker` processes, forked from one that has loaded the pipeline already.

Started afresh, each would take seconds to import its libraries and load its kernels, and the tests need hundreds.
"""

import gc
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path

import psutil

from tests.s3_server import free_ports

ROOT = Path(__file__).parents[2]
PATIENCE = 300
_PROGRAMS = {
    "ecoc": "dask_ecoc.cli",
    "scheduler": "distributed.cli.dask_scheduler",
    "worker": "distributed.cli.dask_worker",
}
_IMPORTED_LATE = (  # by those programs, once they run
    "dask_ecoc.retraining.candidate",
    "dask_ecoc.retraining.run",
    "dask_ecoc.runtime.commands",
    "prometheus_client",
    "s3fs",
    "tornado.platform.asyncio",
)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.025)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Process:
    def __init__(self, pid, folder):
        self._process, self._folder = psutil.Process(pid), folder

    def alive(self):
        return is_alive(self._process)

    def send(self, number):
        with suppress(psutil.NoSuchProcess):
            self._process.send_signal(number)

    def kill(self):
        self.send(signal.SIGKILL)
        self.wait()

    def wait(self):
        """The exit code, or None if it was killed."""
        wait_until(lambda: not self._process.is_running())
        code = self._folder / "code"
        return int(code.read_text()) if code.exists() else None

    def finish(self, exit_code=0):
        """Its standard output, once it has ended as expected and without a traceback."""
        assert self.wait() == exit_code, self.stderr
        assert "Traceback" not in self.stderr, self.stderr
        return self.stdout

    @property
    def stdout(self):
        return (self._folder / "stdout").read_text()

    @property
    def stderr(self):
        return (self._folder / "stderr").read_text()


class Processes:
    """Starts each process in an empty folder of its own."""

    def __init__(self, folder):
        self._folder, self._started = folder, []
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._parent = subprocess.Popen([sys.executable, __file__], env=environment, **pipes)

    def start(self, program, *arguments, environment=None, patches=None):
        """`patches` sets attributes by their dotted names before the program starts."""
        folder = Path(tempfile.mkdtemp(dir=self._folder, prefix=program))
        order = [program, list(map(str, arguments)), str(folder), environment or {}, patches or {}]
        print(json.dumps(order), file=self._parent.stdin, flush=True)
        self._started.append(Process(int(self._parent.stdout.readline()), folder))
        return self._started[-1]

    def scheduler(self, address=None, **options):
        address = address or f"tcp://127.0.0.1:{free_ports(1)[0]}"
        process = self.start("scheduler", "--host", address, *_NO_DASHBOARD, **options)
        wait_until(lambda: "Scheduler at" in process.stderr or not process.alive())
        process.address = address
        return process

    def worker(self, address, *arguments, **options):
        host = address.rpartition(":")[0]
        flags = ["--host", host, "--nthreads", 1, "--no-nanny", "--local-directory", ".", *_NO_DASHBOARD]
        process = self.start("worker", address, *flags, *arguments, **options)
        wait_until(lambda: "Registered to" in process.stderr or not process.alive())
        return process

    def kill_all(self):
        while self._started:
            self._started.pop().kill()

    def close(self):
        self.kill_all()
        self._parent.kill()
        self._parent.communicate()


_NO_DASHBOARD = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def _load():
    from dask_ecoc.jobs.train import train
    from dask_ecoc.runtime.runner import Runner
    from dask_ecoc.settings.job import Job
    from tests.faults.cases import CASES

    for module in (*_PROGRAMS.values(), *_IMPORTED_LATE):
        import_module(module)
    for case in (case for case in CASES.values() if case.start == "full"):
        with tempfile.TemporaryDirectory() as folder, closing(Runner(f"{folder}/work")) as runner:
            case.write_inputs(Path(folder))
            rows = (f"{folder}/old.tsv",)
            train(runner, Job(train=rows, test=rows, out=f"{folder}/model", model=dict(case.model)))
    import_module("dask_ecoc.runtime.preload")
    gc.freeze()


def _become(program, arguments, folder, environment, patches):
    from pkgutil import resolve_name

    import dask
    import fsspec.config

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a test runner in the background ignores it
    os.chdir(folder)
    os.environ.update(environment)
    dask.config.refresh(paths=[os.environ.get("DASK_CONFIG", "")])
    fsspec.config.set_conf_env(fsspec.config.conf)
    for name, value in patches.items():
        owner, _, attribute = name.rpartition(".")
        setattr(resolve_name(owner), attribute, value)
    code = 1
    try:
        import_module(_PROGRAMS[program]).main(arguments)
    except SystemExit as end:
        code = end.code or 0
    except BaseException:
        traceback.print_exc()
    sys.stdout.flush()
    Path("code").write_text(str(code))


def _serve():
    _load()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that the dead are reaped
    for line in sys.stdin:
        order = json.loads(line)
        with open(f"{order[2]}/stdout", "w") as stdout, open(f"{order[2]}/stderr", "w") as stderr:
            if pid := os.fork():
                print(pid, flush=True)
                continue
            try:
                os.dup2(stdout.fileno(), 1)
                os.dup2(stderr.fileno(), 2)
                _become(*order)
            finally:
                os._exit(0)


if __name__ == "__main__":
    _serve()
