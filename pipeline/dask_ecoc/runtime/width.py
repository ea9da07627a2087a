"""How many workers a run's tasks could keep busy: their seconds in all, over those of the longest chain of them."""

from dataclasses import dataclass

from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.schedule import Record

LEAST_PATH_SECONDS = 10  # a run that no cluster could shorten by more is not worth a note

_CLEARLY_MORE = 2  # threads for each that could be kept busy


@dataclass(frozen=True)
class _Chain:
    """Tasks of which each waited for the one before."""

    seconds: float = 0.0
    last: Record | None = None
    before: "_Chain | None" = None


def seconds_of(record: Record) -> float:
    return record.outcome.seconds if record.outcome else 0.0


def critical_path(runner: Runner) -> list[Record]:
    """The chain of tasks that took longest, in order.

    A task waits for its arguments, and for whatever the client had waited for before submitting it.
    """
    chains: dict[str, _Chain] = {}  # the longest that ends in each task
    awaited = _Chain()  # the longest that the client had waited for
    awaited_count = 0
    for key, record in runner.records.items():
        newly = runner.awaited[awaited_count : record.awaited]
        awaited = _longest([awaited, *(chains[each] for each in newly)])
        awaited_count = record.awaited
        before = _longest([awaited, *(chains[need] for need in record.needs)])
        chains[key] = _Chain(before.seconds + seconds_of(record), record, before)
    path = []
    chain: _Chain | None = _longest([_Chain(), *chains.values()])
    while chain and chain.last:
        path.append(chain.last)
        chain = chain.before
    return path[::-1]


def note_if_too_narrow(runner: Runner, *, takes_partitions: bool) -> None:
    """Tell the user if the cluster has clearly more threads than the tasks so far could keep busy."""
    records = runner.records.values()
    is_resumed = any(each.outcome and each.outcome.reused and each.stage != "parse" for each in records)
    if not runner.client or is_resumed:  # skipped tasks took no time
        return
    path_seconds = sum(map(seconds_of, critical_path(runner)))
    if path_seconds < LEAST_PATH_SECONDS:
        return
    from dask_ecoc.runtime.cluster_watch import current_workers  # not at the top: it imports distributed

    threads = sum(worker["nthreads"] for worker in current_workers(runner.client, runner.guard).values())
    busy = round(sum(map(seconds_of, records)) / path_seconds)
    if threads > _CLEARLY_MORE * busy:
        remedy = "raise --partitions, or use fewer workers" if takes_partitions else "fewer workers would be as quick"
        runner.note(f"the cluster has {threads:,} threads, but this run could keep only about {busy:,} busy; {remedy}")


def _longest(chains: list[_Chain]) -> _Chain:
    return max(chains, key=lambda chain: chain.seconds)
