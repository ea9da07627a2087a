"""Hand a graph to one of Dask's schedulers, and follow it. Dask is imported late, since that takes a while."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dask_ecoc.runtime.execution import stop

if TYPE_CHECKING:
    from distributed import Client

STOP_SECONDS = 5  # how long a run that has ended waits for its tasks on threads, or on someone else's workers
_STOP_ANSWER_SECONDS = 5
_SECONDS_BETWEEN_STOPS = 0.05


def local_scheduler() -> Callable[..., Any] | None:
    """The scheduler of this machine that Dask's configuration names, such as 'synchronous', if any."""
    import dask

    name = dask.config.get("scheduler", None)
    return dask.base.named_schedulers.get(name) if isinstance(name, str) else None


def run_locally(
    graph: Any, keys: list[Any], threads: int, record: Callable[[Any], None], guard: Callable[[], None]
) -> None:
    """Compute a graph, and give the values of `keys` to `record` as they come. That and `guard` may raise."""
    import dask.threaded
    from dask.callbacks import Callback

    followed = set(keys)

    def after_task(key: Any, value: Any, *_: Any) -> None:
        guard()
        if key in followed:
            record(value)

    ours = None, None, None, after_task, None
    workers = min(threads, dask.config.get("num_workers", None) or threads)
    (local_scheduler() or dask.threaded.get)(graph, keys, num_workers=workers, callbacks=[*Callback.active, ours])


def send(client: "Client", graph: Any, keys: list[Any], ranks: dict[Any, int]) -> list[Any]:
    """Give a graph to a cluster, which gives futures. Lower ranks go first, within any priority that the user has set.

    Dask's own order spares memory. It knows nothing of files, and can leave far more of them in the work folder.
    """
    import dask
    from dask.highlevelgraph import HighLevelGraph, MaterializedLayer

    usual = dask.get_annotations().get("priority", 0)
    given = usual if callable(usual) else lambda key: usual
    priorities = {key: given(key) - ranks.get(key, 0) / (len(ranks) + 1) for key in graph}
    layer = MaterializedLayer(graph, annotations=dask.get_annotations() | {"priority": priorities.get})
    return list(client.get(HighLevelGraph({"phase": layer}, {"phase": set()}), keys, sync=False))


def follow(client: "Client", futures: list[Any], record: Callable[[Any], None], guard: Callable[[], None]) -> None:
    """Give each future's value to `record` as it comes, call `guard` every second, and release them in the end.

    Another thread asks for the values, since that blocks while the cluster is stuck, and for good if the client closes.
    """
    from distributed import as_completed

    ended: Future[None] = Future()
    recording = threading.Lock()

    def fetch() -> None:
        try:
            for batch in as_completed(futures, loop=client.loop).batches():
                values = client.gather(batch)
                with recording:
                    for value in () if ended.cancelled() else values:
                        record(value)
            ended.set_result(None)
        except BaseException as error:
            is_cut_off = isinstance(error, OSError) and client.status in ("closing", "closed")  # amid a request
            with suppress(Exception):  # no one waits any more
                ended.set_exception(CancelledError("the client was closed") if is_cut_off else error)

    threading.Thread(target=fetch, daemon=True).start()
    try:
        while not wait([ended], timeout=1).done:
            guard()
        ended.result()
    finally:
        with recording:
            ended.cancel()
        for future in reversed(futures):
            future.release()  # `Client.cancel` costs the scheduler the square of their number


def stop_and_wait(run: str, client: "Client | None") -> None:
    """See to it that no task of a run writes afterwards."""
    deadline = time.monotonic() + STOP_SECONDS
    while (_stop_on_workers(run, client) if client else stop(run)) and time.monotonic() < deadline:
        time.sleep(_SECONDS_BETWEEN_STOPS)


def _stop_on_workers(run: str, client: "Client") -> int:
    """Stop the run on each worker that answers, and count its tasks that are still under way."""
    if client.status == "running":
        with suppress(OSError):  # a cluster that is out of reach must not hide why the run ended
            return sum(client.run(stop, run, on_error="ignore", callback_timeout=_STOP_ANSWER_SECONDS).values())
    return 0
