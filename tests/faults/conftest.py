import json
import shutil
from contextlib import closing

import numpy as np
import pytest

import dask_ecoc
from dask_ecoc.storage import files
from tests.catalogue import catalogue, write_tsv
from tests.faults.processes import Processes, wait_until
from tests.faults.traps import VARIABLE, Traps

CLASSES = 300
QUESTIONS = [text for _, text in catalogue(CLASSES + 2, 1, seed=9)]
REPEATED = ("save", "gate", "evaluate")  # each attempt copies the model to a folder of its own, and scores that copy


def predictions(store):
    labels, probabilities = dask_ecoc.load(store).predict(QUESTIONS, top=3)
    return labels.tolist(), np.asarray(probabilities).tolist()


class Site:
    """A store whose first version serves, a run that is due on it, and what that run gives when undisturbed."""

    def __init__(self, folder, processes, inputs):
        self.folder, self.processes, self.traps = folder, processes, Traps(folder / "traps")
        self.store, self.manifest = str(folder / "store"), folder / "due.toml"
        self.environment, self.patches = {}, {"dask_ecoc.runtime.runner.RETRY_SECONDS": []}
        self.inputs = inputs

    def write_manifest(self, store_settings=""):
        inputs = json.dumps(self.inputs)
        self.manifest.write_text(f'train = {inputs}\nout = "{self.store}"\n[store]\nmargin = 1\n{store_settings}')

    def start_cluster(self, workers=1):
        address = self.scheduler.address if hasattr(self, "scheduler") else None
        patient = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "100"}  # one run meets a failure in every stage
        self.scheduler = self.processes.scheduler(address, environment=patient)
        self.workers = [self.start_worker() for _ in range(workers)]

    def start_worker(self):
        options = {"environment": self.environment | {VARIABLE: str(self.traps.folder)}, "patches": self.patches}
        return self.processes.worker(self.scheduler.address, "--preload", "tests.faults.traps", **options)

    def start_run(self):
        arguments = ["run", self.manifest, "--json", "--scheduler", self.scheduler.address]
        return self.processes.start("ecoc", *arguments, environment=self.environment, patches=self.patches)

    def run(self, exit_code=0):
        return json.loads(self.start_run().finish(exit_code))

    def run_into_trap(self):
        self.traps.arm()
        client = self.start_run()
        wait_until(lambda: self.traps.has_struck() or not client.alive())
        assert self.traps.has_struck(), client.stderr
        return client

    def check_serving(self):
        assert predictions(self.store) == self.before

    def check_resumes(self):
        """The same command ends as the undisturbed run did, and all attempts together did each task once."""
        assert not self.traps.pending()
        assert self.run()["current"] == 2
        assert predictions(self.store) == self.after
        done = [task.partition("/")[0] for task in self.traps.journal() if not task.startswith(REPEATED)]
        assert sorted(done) == self.tasks


@pytest.fixture(scope="session")
def _processes(tmp_path_factory):
    with closing(Processes(tmp_path_factory.mktemp("processes"))) as started:
        yield started


@pytest.fixture
def processes(_processes):
    yield _processes
    _processes.kill_all()


@pytest.fixture(scope="session")
def _rehearsed(tmp_path_factory, _processes):
    """A site for each kind of start, with its store as it was before the undisturbed run kept aside."""
    folder, sites = tmp_path_factory.mktemp("site"), {}
    write_tsv(folder / "old.tsv", catalogue(CLASSES, 4))
    write_tsv(folder / "new.tsv", catalogue(CLASSES + 2, 4, seed=1))
    first = Site(folder, _processes, ["old.tsv"])
    first.write_manifest()
    first.start_cluster()
    first.run()
    shutil.copytree(first.store, folder / "pristine")
    for start, inputs in {"full": ["new.tsv"], "warm": ["old.tsv", "new.tsv"]}.items():
        site = sites[start] = _restored(Site(folder, _processes, inputs))
        site.scheduler, site.before = first.scheduler, predictions(site.store)
        assert site.run()["start"] == start
        done = [task.partition("/")[0] for task in site.traps.journal()]
        site.stages, site.tasks = set(done), sorted(stage for stage in done if stage not in REPEATED)
        site.after = predictions(site.store)
        assert site.after != site.before and len(site.stages) > 8
    _processes.kill_all()
    return sites


def _restored(site):
    files.remove(site.store)
    shutil.copytree(site.folder / "pristine", site.store)
    site.traps.set("none", [])
    site.write_manifest()
    return site


@pytest.fixture
def site(request, _rehearsed, processes):
    """Due for a full run, or for a warm start if the test's parameter says so."""
    known = _rehearsed[getattr(request, "param", "full")]
    site = Site(known.folder, processes, known.inputs)
    site.before, site.after, site.stages, site.tasks = known.before, known.after, known.stages, known.tasks
    return _restored(site)
