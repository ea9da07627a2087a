"""The two places where a runner's tasks run: threads of this process, and a Dask cluster."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Protocol

from dask_ecoc.runtime.stopping import stop

if TYPE_CHECKING:  # prediction runs on threads, and should not wait for this import
    from distributed import Client

STOP_SECONDS = 5  # how long a run that has ended waits for its tasks on someone else's workers
_STOP_ANSWER_SECONDS = 5
_SECONDS_BETWEEN_STOPS = 0.05


class Pool(Protocol):
    """Runs calls. Each has a future, Python's or Dask's, with a `result` method."""

    def start(self, name: str, function: Callable[..., Any], args: Sequence[Any], needed: Sequence[Any]) -> Any:
        """Give the future of `function(*args, *results)`, with the results of the futures `needed`."""

    def when_done(self, future: Any, callback: Callable[[], None]) -> None:
        """Have another thread call back, in the order in which futures end. The callback may ask for the result."""

    def compute(self, delayed: Any, guard: Callable[[], None]) -> Any:
        """Give the value of a Dask delayed object. `guard` is called while a cluster is waited for."""

    def drop(self, futures: Sequence[Any]) -> None:
        """Give up futures, which are in the order of their start. This does not wait."""

    def close(self, run: str, *, wait: bool) -> None:
        """Give up every future. With `wait`, see to it that no task of the run writes afterwards."""


class ThreadPool:
    """Threads take calls first in, first out, so a call only ever waits for one that has started."""

    def __init__(self, threads: int) -> None:
        self._threads = ThreadPoolExecutor(threads)

    def start(self, name: str, function: Callable[..., Any], args: Sequence[Any], needed: Sequence[Any]) -> Any:
        return self._threads.submit(lambda: function(*args, *(each.result() for each in needed)))

    def when_done(self, future: Any, callback: Callable[[], None]) -> None:
        future.add_done_callback(lambda _: callback())

    def compute(self, delayed: Any, guard: Callable[[], None]) -> Any:
        return delayed.compute(scheduler=self._threads)

    def drop(self, futures: Sequence[Any]) -> None:
        for future in reversed(futures):
            future.cancel()

    def close(self, run: str, *, wait: bool) -> None:
        stop(run)
        self._threads.shutdown(wait, cancel_futures=True)


class ClusterPool:
    """The workers of a Dask client. Earlier calls go first.

    Asking for a result blocks for good if the client closes meanwhile. So callbacks run on a daemon thread of this
    pool, and not on Dask's callback thread, which all clients share and which Python waits for at exit.
    """

    def __init__(self, client: "Client") -> None:
        self._client = client
        self._futures: list[Any] = []
        self._closed = False
        self._callbacks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        threading.Thread(target=self._call_back, name="task results", daemon=True).start()

    def start(self, name: str, function: Callable[..., Any], args: Sequence[Any], needed: Sequence[Any]) -> Any:
        future = self._client.submit(function, *args, *needed, key=name, priority=-len(self._futures))
        self._futures.append(future)
        return future

    def when_done(self, future: Any, callback: Callable[[], None]) -> None:
        future.add_done_callback(lambda _: self._callbacks.put(callback))

    def compute(self, delayed: Any, guard: Callable[[], None]) -> Any:
        future = self._client.compute(delayed)
        self._futures.append(future)
        done = threading.Event()
        self.when_done(future, done.set)
        while not done.wait(1):
            guard()
        return future.result()

    def drop(self, futures: Sequence[Any]) -> None:
        for future in reversed(futures):
            future.release()  # `Client.cancel` costs the scheduler the square of their number

    def close(self, run: str, *, wait: bool) -> None:
        if self._closed:
            return
        self._closed = True
        self._callbacks.put(lambda: None)  # wakes the thread
        self.drop(self._futures)  # finished ones too, which Dask would run again if their worker died
        deadline = time.monotonic() + STOP_SECONDS
        while wait and self._stop_on_workers(run) and time.monotonic() < deadline:
            time.sleep(_SECONDS_BETWEEN_STOPS)

    def _call_back(self) -> None:
        while not self._closed:
            self._callbacks.get()()

    def _stop_on_workers(self, run: str) -> int:
        """Stop the run on each worker that answers, and count its tasks that are still under way."""
        if self._client.status == "running":
            with suppress(OSError):  # a cluster that is out of reach must not hide why the run ended
                counts = self._client.run(stop, run, on_error="ignore", callback_timeout=_STOP_ANSWER_SECONDS)
                return sum(counts.values())
        return 0
