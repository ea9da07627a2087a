"""Hand a large value, such as a model, to the tasks of a lazy Dask graph without putting it in the graph.

What will compute a graph is not known when the graph is built, so a `Parcel` decides when it is pickled. Threads never
pickle it. For a cluster, the value is left with the scheduler, where it outlives any worker, and the graph gets a
ticket. With no client to be found, it is pickled whole.
"""

import asyncio
import pickle
import uuid
import weakref
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import cloudpickle
from distributed import Client, get_client

from dask_ecoc.errors import EcocError

_SECONDS_FOR_A_GRAPH_TO_ARRIVE = 300


@dataclass
class _Deposit:
    content: bytes


# In the scheduler's process. A deposit lasts while some task, or Dask's log of recent messages, has its ticket.
_deposits: weakref.WeakValueDictionary[str, _Deposit] = weakref.WeakValueDictionary()


class Parcel:
    """Stands for a value in a task graph. A task calls `open` for it."""

    def __init__(self, value: Any, key: str | None = None) -> None:
        self._value = value
        self._key = key or uuid.uuid4().hex

    def open(self) -> Any:
        return self._value

    def __dask_tokenize__(self) -> str:
        return self._key

    def __reduce__(self) -> tuple[Any, ...]:
        client = _sending_client()
        if client is None:
            return Parcel, (self._value, self._key)
        if not client.run_on_scheduler(_hold, self._key):
            client.run_on_scheduler(_hold, self._key, cloudpickle.dumps(self._value))
        return _Ticket, (self._key, client.scheduler.address)


class _Ticket:
    """What a parcel becomes on a cluster: its key, and the address of the scheduler that has its value."""

    def __init__(self, key: str, address: str) -> None:
        self._key = key
        self._address = address
        self._deposit = _deposits.get(key)  # which keeps it for as long as the scheduler keeps this task

    def open(self) -> Any:
        content = self._deposit.content if self._deposit else self._fetch()
        if content is None:
            raise EcocError(f"the scheduler at {self._address} no longer has the model; predict again")
        return pickle.loads(content)

    def _fetch(self) -> Any:
        with suppress(ValueError):  # not on a worker
            if content := get_client().run_on_scheduler(_content, self._key):
                return content
        with Client(self._address, set_as_default=False) as client:  # the graph went elsewhere than to that cluster
            return client.run_on_scheduler(_content, self._key)

    def __dask_tokenize__(self) -> str:
        return self._key

    def __reduce__(self) -> tuple[Any, ...]:
        return _Ticket, (self._key, self._address)


def _sending_client() -> Client | None:
    """Find the client that is likely to be sending a graph: the current one, or else the only one."""
    try:
        clients = [Client.current()]
    except ValueError:
        clients = list(Client._instances)
    usable = [client for client in clients if client.status == "running" and not client.asynchronous]
    return usable[0] if len(usable) == 1 else None


def _hold(key: str, content: bytes | None = None) -> bool:
    """On the scheduler, keep a deposit until a graph can claim it. Tell whether there is one."""
    deposit = _deposits.get(key) if content is None else _deposits.setdefault(key, _Deposit(content))
    if deposit:
        asyncio.get_running_loop().call_later(_SECONDS_FOR_A_GRAPH_TO_ARRIVE, lambda: deposit)
    return deposit is not None


def _content(key: str) -> bytes | None:
    deposit = _deposits.get(key)
    return deposit.content if deposit else None
