"""Check that each worker of someone else's cluster runs this release and sees the same storage as the client."""

import asyncio
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

from distributed import Client, Worker

from dask_ecoc.errors import EcocError, StorageError
from dask_ecoc.runtime.cluster_watch import Workers, worker_name
from dask_ecoc.storage import files
from dask_ecoc.version import __version__

_PROBE_SECONDS = 60
_ANSWER_SECONDS = 2 * _PROBE_SECONDS  # the scheduler may first have to give up on a worker
_WORKERS_NAMED = 5


@dataclass
class WorkerChecks:
    """Checks those of the given workers that are new. Raises OSError if the cluster does not answer."""

    client: Client
    reads: Sequence[str]  # files
    writes: Sequence[str]  # folders
    _passed: set[str] = field(default_factory=set)
    _scheduler_passed: bool = False

    def __call__(self, workers: Workers) -> None:
        joined = [address for address in workers if address not in self._passed]
        if joined or not self._scheduler_passed:
            self._refuse(workers, self._wrong_releases())
            self._scheduler_passed = True
        if joined:
            self._refuse(workers, self._unreachable(joined))
            self._passed.update(joined)

    def _wrong_releases(self) -> dict[str, str]:
        """Find the members that run another version. The scheduler counts too: it unpickles the tasks."""

        def running() -> str | None:  # nested, so that it is sent by value to members that lack the package
            try:
                return str(__import__("dask_ecoc").__version__)
            except ImportError:
                return None

        releases = self.client.run(running, on_error="ignore", callback_timeout=_ANSWER_SECONDS)
        releases["the scheduler"] = self.client.run_on_scheduler(running, callback_timeout=_ANSWER_SECONDS)
        return {
            member: f"has {f'dask-ecoc {release}' if release else 'no dask-ecoc'}, but this client has {__version__}"
            for member, release in releases.items()
            if release != __version__
        }

    def _unreachable(self, workers: list[str]) -> dict[str, str]:
        """Find the workers that cannot reach the storage. One that does not answer is left to the scheduler.

        The call goes to all that the scheduler has now. Given an address, it would try for 30 s to reach one that left.
        """
        with ExitStack() as stack:
            probes = [stack.enter_context(_probe(folder)) for folder in self.writes]
            answers = self.client.run(
                _try_storage, workers, list(self.reads), probes, on_error="ignore", callback_timeout=_ANSWER_SECONDS
            )
        return {address: fault for address, fault in answers.items() if fault}

    def _refuse(self, workers: Workers, faults: dict[str, str]) -> None:
        lines = []
        for member, fault in sorted(faults.items())[:_WORKERS_NAMED]:
            who = worker_name(member, workers) if "://" in member else member
            lines.append(f"{who} {fault}")
        if lines:
            more = [f"and {len(faults) - len(lines)} more workers"] * (len(faults) > len(lines))
            raise EcocError("\n  ".join(lines + more))


@contextmanager
def _probe(folder: str) -> Iterator[str]:
    """A file that only those who share the client's storage can find."""
    url = f"{folder}/.{uuid.uuid4().hex}{files.UNFINISHED}"
    with files.removed_if_unused(folder):
        files.write(url, b"probe")
        try:
            yield url
        finally:
            with suppress(StorageError):
                files.remove(url)


async def _try_storage(workers: list[str], reads: list[str], probes: list[str], dask_worker: Worker) -> str | None:
    """Try the storage if this is one of `workers`: off its event loop, which must go on sending heartbeats."""
    if dask_worker.address not in workers:
        return None
    try:
        return await asyncio.wait_for(asyncio.to_thread(_storage_fault, reads, probes), _PROBE_SECONDS)
    except TimeoutError:
        return f"got no answer from the storage in {_PROBE_SECONDS} s"


def _storage_fault(reads: list[str], probes: list[str]) -> str | None:
    try:
        unseen = [url for url in reads if not files.exists(url)]
        unseen += [url.rpartition("/")[0] for url in probes if files.read_if_present(url) is None]
        if unseen:
            return f"does not see {files.shown(unseen[0])}; use storage that the client and all workers share"
        for folder in (url.rpartition("/")[0] for url in probes):
            with _probe(folder):
                pass
    except EcocError as error:
        return f"cannot reach the storage: {error}"
    return None
