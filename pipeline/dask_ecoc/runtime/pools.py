"""The two places where a runner's tasks run: threads of this process, and a Dask cluster."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, PriorityQueue, SimpleQueue
from typing import TYPE_CHECKING, Any, Protocol

from dask_ecoc.runtime.stopping import stop

if TYPE_CHECKING:  # prediction runs on threads, and should not wait for this import
    from distributed import Client

STOP_SECONDS = 5  # how long a run that has ended waits for its tasks on someone else's workers
_STOP_ANSWER_SECONDS = 5
_SECONDS_BETWEEN_STOPS = 0.05

# Called on another thread, with a function that gives a call's result or raises its error.
Done = Callable[[Callable[[], Any]], None]


@dataclass(frozen=True, order=True)
class Call:
    """A call that is ready to run. The lowest rank goes first."""

    rank: int
    name: str
    function: Callable[..., Any] = field(compare=False)
    args: tuple[Any, ...] = field(compare=False)
    done: Done = field(compare=False)


class Pool(Protocol):
    """Runs calls."""

    def start(self, call: Call) -> None:
        """Have a call run. This does not wait."""

    def compute(self, delayed: Any, guard: Callable[[], None]) -> Any:
        """Give the value of a Dask delayed object. `guard` is called while a cluster is waited for."""

    def drop(self) -> None:
        """Give up the unfinished calls. This does not wait."""

    def close(self, run: str, *, wait: bool) -> None:
        """Give up every call. With `wait`, see to it that no task of the run writes afterwards."""


class ThreadPool:
    """Threads of this process."""

    def __init__(self, threads: int) -> None:
        self._threads = ThreadPoolExecutor(threads)
        self._ready: PriorityQueue[Call] = PriorityQueue()

    def start(self, call: Call) -> None:
        self._ready.put(call)
        self._threads.submit(self._run_first)

    def compute(self, delayed: Any, guard: Callable[[], None]) -> Any:
        return delayed.compute(scheduler=self._threads)

    def drop(self) -> None:
        self._ready = PriorityQueue()

    def close(self, run: str, *, wait: bool) -> None:
        stop(run)
        self._threads.shutdown(wait, cancel_futures=True)

    def _run_first(self) -> None:
        with suppress(Empty):  # it was dropped
            call = self._ready.get_nowait()
            call.done(partial(call.function, *call.args))


class ClusterPool:
    """The workers of a Dask client. They hold a result only until it has been fetched.

    Asking for a result blocks for good if the client closes meanwhile. So results are fetched on a daemon thread of
    this pool, and not on Dask's callback thread, which all clients share and which Python waits for at exit.
    """

    def __init__(self, client: "Client") -> None:
        self._client = client
        self._callbacks: dict[Any, Done] = {}  # by unfinished future
        self._ended: SimpleQueue[Any] = SimpleQueue()  # futures
        self._closed = False
        self._lock = threading.Lock()  # so that no call starts once the pool has closed
        threading.Thread(target=self._fetch_results, name="task results", daemon=True).start()

    def start(self, call: Call) -> None:
        with self._lock:
            if not self._closed:
                self._follow(
                    self._client.submit(call.function, *call.args, key=call.name, priority=-call.rank), call.done
                )

    def compute(self, delayed: Any, guard: Callable[[], None]) -> Any:
        results: SimpleQueue[Callable[[], Any]] = SimpleQueue()
        with self._lock:
            self._follow(self._client.compute(delayed), results.put)
        while True:
            with suppress(Empty):
                return results.get(timeout=1)()
            guard()

    def drop(self) -> None:
        with self._lock:
            while self._callbacks:
                self._callbacks.popitem()[0].release()  # `Client.cancel` costs the scheduler the square of their number

    def close(self, run: str, *, wait: bool) -> None:
        if self._closed:
            return
        self._closed = True
        self._ended.put(None)  # wakes the thread
        self.drop()
        deadline = time.monotonic() + STOP_SECONDS
        while wait and self._stop_on_workers(run) and time.monotonic() < deadline:
            time.sleep(_SECONDS_BETWEEN_STOPS)

    def _follow(self, future: Any, done: Done) -> None:
        self._callbacks[future] = done
        future.add_done_callback(self._ended.put)

    def _fetch_results(self) -> None:
        while not self._closed:
            future = self._ended.get()
            if done := self._callbacks.get(future):
                done(partial(self._take, future))

    def _take(self, future: Any) -> Any:
        result = future.result()
        with self._lock:
            if self._callbacks.pop(future, None):
                future.release()
        return result

    def _stop_on_workers(self, run: str) -> int:
        """Stop the run on each worker that answers, and count its tasks that are still under way."""
        if self._client.status == "running":
            with suppress(OSError):  # a cluster that is out of reach must not hide why the run ended
                counts = self._client.run(stop, run, on_error="ignore", callback_timeout=_STOP_ANSWER_SECONDS)
                return sum(counts.values())
        return 0
