"""The two places where a runner's tasks run: threads of this process, and a Dask cluster."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from queue import Empty, PriorityQueue, SimpleQueue
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from dask_ecoc.runtime.stopping import stop

if TYPE_CHECKING:  # a run on threads should not wait for this import
    from distributed import Client

STOP_SECONDS = 5  # how long a run that has ended waits for its tasks on threads, or on someone else's workers
_STOP_ANSWER_SECONDS = 5
_SECONDS_BETWEEN_STOPS = 0.05

# Called on another thread, with a function that gives a call's result or raises its error.
Done = Callable[[Callable[[], Any]], None]


@dataclass(frozen=True, order=True)
class Call:
    """A call that is ready to run. The lowest rank goes first."""

    rank: int
    name: str  # its stage, a hyphen, and what makes it unique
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
        self.size = threads  # calls that may run at once
        self._threads = ThreadPoolExecutor(threads)
        self._turns = threading.Semaphore(threads)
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
        self._threads.shutdown(wait=False, cancel_futures=True)
        if wait:
            _wait_for_tasks(partial(stop, run))

    def narrow(self, size: int) -> None:
        """Run only so many calls at once from now on. This waits until no more than that are under way."""
        while self.size > size:
            self._turns.acquire()
            self.size -= 1

    def _run_first(self) -> None:
        with self._turns, suppress(Empty):  # the call may have been dropped
            call = self._ready.get_nowait()
            call.done(partial(call.function, *call.args))


class ClusterPool:
    """The workers of a Dask client. They hold a result only until it has been fetched.

    Each message costs the scheduler more than each task, so calls are sent, and results fetched, as many at once as
    are waiting. Asking for a result blocks for good if the client closes meanwhile. So that is done on a daemon thread
    of this pool, and not on Dask's callback thread, which all clients share and which Python waits for at exit.
    """

    def __init__(self, client: "Client") -> None:
        self._client = client
        self._unsent: list[Call] = []
        self._callbacks: dict[Any, Done] = {}  # by the future of each call that has been sent, until it is fetched
        self._ended: SimpleQueue[Any] = SimpleQueue()  # futures
        self._closed = False
        self._changed = threading.Condition()
        for loop in (self._send_calls, self._fetch_results):
            context = copy_context()  # holds the user's Dask annotations
            threading.Thread(target=context.run, args=[loop], name=loop.__name__, daemon=True).start()

    def start(self, call: Call) -> None:
        with self._changed:
            self._unsent.append(call)
            self._changed.notify()

    def compute(self, delayed: Any, guard: Callable[[], None]) -> Any:
        results: SimpleQueue[Callable[[], Any]] = SimpleQueue()
        self._follow(self._client.compute(delayed), results.put)
        while True:
            with suppress(Empty):
                return results.get(timeout=1)()
            guard()

    def drop(self) -> None:
        with self._changed:
            self._unsent = []
            self._release(list(self._callbacks))

    def close(self, run: str, *, wait: bool) -> None:
        with self._changed:
            if self._closed:
                return
            self._closed = True
            self._changed.notify()
        self._ended.put(None)  # wakes the thread
        self.drop()
        if wait:
            _wait_for_tasks(partial(self._stop_on_workers, run))

    def _send_calls(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._unsent or self._closed)
                if self._closed:
                    return
                calls = sorted(self._unsent)
                self._unsent = []
                refusal = self._send(calls)
            if refusal:
                for call in calls:
                    call.done(partial(_raise, refusal))

    def _send(self, calls: list[Call]) -> Exception | None:
        """Send calls, in order. Gives the error if the client refuses, as one that has closed does."""
        try:
            for (function, _), alike in groupby(calls, lambda call: (call.function, call.name.rpartition("-")[0])):
                batch = list(alike)
                arguments = zip(*(call.args for call in batch))
                keys = [call.name for call in batch]
                futures = self._client.map(function, *arguments, key=keys, priority=-batch[0].rank)
                for future, call in zip(futures, batch):
                    self._follow(future, call.done)
        except Exception as error:
            return error
        return None

    def _follow(self, future: Any, done: Done) -> None:
        with self._changed:
            self._callbacks[future] = done
        future.add_done_callback(self._ended.put)

    def _fetch_results(self) -> None:
        while not self._closed:
            ended = [self._ended.get()]
            ended += [self._ended.get() for _ in range(self._ended.qsize())]
            with self._changed:
                callbacks = {future: self._callbacks[future] for future in ended if future in self._callbacks}
            if callbacks:
                self._hand_over(callbacks)

    def _hand_over(self, callbacks: dict[Any, Done]) -> None:
        """Fetch results and call back. One call's error is given to all, since it ends the run."""
        futures = list(callbacks)
        try:
            results = self._client.gather(futures)
        except BaseException as error:
            for done in callbacks.values():
                done(partial(_raise, error))
        else:
            for number, done in enumerate(callbacks.values()):
                done(partial(results.__getitem__, number))
        self._release(futures)

    def _release(self, futures: list[Any]) -> None:
        with self._changed:
            for future in reversed(futures):
                if self._callbacks.pop(future, None):
                    future.release()  # `Client.cancel` costs the scheduler the square of their number

    def _stop_on_workers(self, run: str) -> int:
        """Stop the run on each worker that answers, and count its tasks that are still under way."""
        if self._client.status == "running":
            with suppress(OSError):  # a cluster that is out of reach must not hide why the run ended
                counts = self._client.run(stop, run, on_error="ignore", callback_timeout=_STOP_ANSWER_SECONDS)
                return sum(counts.values())
        return 0


def _raise(error: BaseException) -> NoReturn:
    raise error


def _wait_for_tasks(under_way: Callable[[], int]) -> None:
    deadline = time.monotonic() + STOP_SECONDS
    while under_way() and time.monotonic() < deadline:
        time.sleep(_SECONDS_BETWEEN_STOPS)
