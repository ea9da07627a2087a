"""The lease that keeps a second run out of a store, and lets it in when the first is dead.

No two clocks are compared. A waiting run watches the holder's heartbeat: a beat means that the holder lives, and
silence for the length of the lease means that it does not.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import psutil

from dask_ecoc.errors import RunInProgressError, StorageError
from dask_ecoc.model.store_state import Holder, State, change_state, read_state
from dask_ecoc.storage.documents import Document, DocumentFolder

BEATS_PER_LEASE = 12

log = logging.getLogger(__name__)


class _Heartbeat(Document):
    count: int


class Lease:
    """The right to change a store, held inside a `with` block. Entering raises while another run lives."""

    def __init__(self, files: DocumentFolder, run: str, seconds: float) -> None:
        self._files = files
        self._holder = Holder.this_one(run=run, lease_seconds=seconds)
        self._expires = 0.0
        self._released = threading.Event()
        self._beating = threading.Thread(target=self._beat, name="lease heartbeat", daemon=True)

    def __enter__(self) -> Self:
        dead = read_state(self._files).holder
        if dead and not self._has_exited(dead):
            self._await_silence(dead)

        def take(state: State) -> State:
            if state.holder and state.holder != dead:
                raise self._busy(state.holder)
            self._expires = time.monotonic() + self._holder.lease_seconds
            return state.model_copy(update={"holder": self._holder})

        change_state(self._files, take)
        self._files.remove(self._files.names("heartbeats"))
        self._beating.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._beating.join(self._holder.lease_seconds)
        with suppress(StorageError, RunInProgressError):  # a lease that cannot be returned runs out by itself
            change_state(self._files, lambda state: self._owned(state).model_copy(update={"holder": None}))

    def check(self) -> None:
        """Raise if the lease has run out, as it does when this process is paused or cut off from the storage."""
        if time.monotonic() > self._expires:
            raise self._lost()

    def change_state(self, change: Callable[[State], State]) -> State:
        """Change the store's state, provided that the lease is still this run's at the moment of writing."""

        def fenced(state: State) -> State:
            self.check()
            return change(self._owned(state))

        return change_state(self._files, fenced)

    def _owned(self, state: State) -> State:
        if state.holder != self._holder:
            raise self._lost()
        return state

    def _beat(self) -> None:
        count = 0
        while not self._released.wait(self._holder.lease_seconds / BEATS_PER_LEASE):
            count += 1
            sent = time.monotonic()
            if sent > self._expires:
                return
            try:
                self._files.write(_heartbeat_name(self._holder.run), _Heartbeat(count=count))
            except StorageError as error:
                log.warning("missed a heartbeat: %s", error)
                continue
            if time.monotonic() <= self._expires:
                self._expires = sent + self._holder.lease_seconds

    def _has_exited(self, other: Holder) -> bool:
        return other.is_beside(self._holder) and not psutil.pid_exists(other.pid)

    def _await_silence(self, other: Holder) -> None:
        """Return once `other` has left, or has been silent for its whole lease."""
        log.warning("run %s has the lease; waiting up to %g s for its heartbeat", other.run, other.lease_seconds)
        first = self._files.read(_heartbeat_name(other.run), _Heartbeat)
        deadline = time.monotonic() + other.lease_seconds
        while time.monotonic() < deadline:
            time.sleep(min(1.0, other.lease_seconds / BEATS_PER_LEASE))
            latest = self._files.read(_heartbeat_name(other.run), _Heartbeat)
            if read_state(self._files).holder != other:
                return
            if latest != first:
                raise self._busy(other)
        log.warning("run %s is silent; taking over its lease", other.run)

    def _busy(self, other: Holder) -> RunInProgressError:
        return RunInProgressError(
            f"run {other.run} (process {other.pid} on {other.host}) is in progress in {self._files.url('')}"
        )

    def _lost(self) -> RunInProgressError:
        return RunInProgressError(
            f"this run lost its lease on {self._files.url('')} after {self._holder.lease_seconds:g} s without a "
            "heartbeat, so it may not change the store; run it again to resume"
        )


def _heartbeat_name(run: str) -> str:
    return f"heartbeats/{run}.json"
