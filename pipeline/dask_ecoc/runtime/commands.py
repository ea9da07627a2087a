"""The runner that each kind of command gets: where its tasks run, and what becomes of its work files."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import xxhash

from dask_ecoc.errors import InputError, LimitError, StorageError
from dask_ecoc.model.folder import check_destination, holds_model, own_files
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.runtime.placement import Listed, placed_runner, thread_runner
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.job import ClusterSettings, Job
from dask_ecoc.storage import files
from dask_ecoc.storage.lock import FolderLock
from dask_ecoc.storage.outputs import is_within, name_in
from dask_ecoc.storage.temporary import remove_abandoned, temporary_folder
from dask_ecoc.storage.work import WORK_NAME


def list_job(job: Job) -> Listed:
    return [list_sources(inputs) for inputs in job.inputs.values()]


@contextmanager
def training_runner(job: Job, sources: Listed | None = None) -> Iterator[Runner]:
    """A runner for a job, whose `sources` may have been listed already.

    Work files outlast a failure, so that the same command resumes.
    """
    sources = sources or list_job(job)
    out = files.absolute(job.out)
    work = work_folder(job)
    check_destination(out)
    _refuse_overlap([source.path for listed in sources for source in listed], out, work)
    remove_abandoned()
    with files.removed_if_unused(work, even_if_old=True), FolderLock(work):
        files.make_private_folder(work)  # under the lock, since its last holder removes the folder
        is_spent = False
        try:
            with placed_runner(job.cluster, work, sources, [out]) as runner:
                runner.removes_files = not job.keep_work
                try:
                    yield runner
                except InputError as refusal:
                    is_spent = not isinstance(refusal, LimitError)
                    raise
            is_spent = True
        finally:
            if is_spent and not job.keep_work:
                with suppress(StorageError):
                    files.remove_matching(work, WORK_NAME)  # whatever a user has put there stays


def work_folder(job: Job) -> str:
    """Name a training job's work folder: beside the model, or inside the user's folder, which is never removed."""
    out = files.absolute(job.out)
    if job.work:
        return f"{files.absolute(job.work)}/{out.rpartition('/')[2]}-{xxhash.xxh32_hexdigest(out.encode())}.ecoc-work"
    return f"{out}.ecoc-work"


def _refuse_overlap(inputs: Sequence[str], out: str, work: str) -> None:
    """Refuse a run that would read what it replaces or removes."""
    if is_within(work, out) and not holds_model(out):
        raise InputError(f"--work is inside --out {files.shown(out)}; give the model a folder of its own")
    for url in inputs:
        in_model = name_in(url, out)
        if in_model and own_files(out, [in_model]):
            raise InputError(f"the input {files.shown(url)} is a file of the model that --out would replace")
        if WORK_NAME.fullmatch(name_in(url, work) or ""):
            raise InputError(f"the input {files.shown(url)} is one of the work files of --out {files.shown(out)}")


@contextmanager
def passing_runner(
    cluster: ClusterSettings, work: str | None, sources: Listed, writes: Sequence[str] = (), out: str | None = None
) -> Iterator[Runner]:
    """A runner whose files are removed afterwards. Without cluster settings it uses threads, whatever the input.

    Another cluster's workers cannot reach this machine's temporary folder, so by default their files go beside `out`.
    """
    if cluster.scheduler and not work:
        if not out:
            raise InputError("--scheduler needs --out or --work: a place that the workers can all reach")
        parent = files.absolute(out).rpartition("/")[0]
        work = out if parent.endswith(":/") else f"{parent}/"  # nothing lies beside a bucket
    with ExitStack() as stack:
        url = stack.enter_context(temporary_folder(work))
        if cluster == ClusterSettings():
            yield stack.enter_context(thread_runner(url))
        else:
            yield stack.enter_context(placed_runner(cluster, url, sources, writes))
