"""Dask arrays, frames and series as delayed blocks of whole rows, and what decides the order of those rows."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import collections_to_expr
from dask.core import get_dependencies
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from dask_ecoc.errors import InputError
from dask_ecoc.runtime.broadcast import Broadcast

is_collection = dask.is_dask_collection

# How Dask names the tasks that move a frame's rows between partitions, as for a merge, set_index or sort.
_SHUFFLE = re.compile(r"(diskshuffle|p2pshuffle|simpleshuffle|taskshuffle|hashjoinp2p|broadcastjoin)-[0-9a-f]+")


@dataclass(frozen=True)
class Blocks:
    """One collection, cut into runs of whole rows."""

    delayed: list[Delayed]
    lengths: tuple[Any, ...]  # NaN where only computing would tell
    shuffles: frozenset[str]  # the names of those that the rows go through
    is_array: bool
    sorted_by_index: bool = False
    is_reordered: bool = False  # Dask is known to move the rows: by a shuffle, a sort or a sample
    is_persisted: bool = False  # so what was done to the rows before is not known

    @property
    def shuffle_kinds(self) -> list[str]:
        return sorted(name.partition("-")[0] for name in self.shuffles)

    @property
    def order_varies(self) -> bool:
        """Whether rows may come in another order each time. A shuffle on disk keeps them as its threads finish."""
        return "diskshuffle" in self.shuffle_kinds


def check_collection(collection: Any, name: str) -> None:
    """Refuse a Dask collection that has no rows, such as a bag or a delayed value."""
    if isinstance(collection, Delayed) or not getattr(collection, "ndim", 0):
        raise InputError(f"{name} must be a Dask array, frame or series, not a {type(collection).__name__}")
    if isinstance(collection, da.Array) and np.isnan(collection.shape[1:]).any():
        raise InputError(f"{name} has an unknown number of columns; call its compute_chunk_sizes() first")


def blank(collection: Any, name: str) -> Any:
    """Make an array, frame or series like the collection, with no rows."""
    check_collection(collection, name)
    return np.empty((0, *collection.shape[1:])) if isinstance(collection, da.Array) else collection._meta


def cut(collections: Sequence[Any]) -> list[Blocks]:
    """Cut collections that are to be computed together. Columns of one frame share the tasks that make that frame."""
    frames = iter(_frame_blocks([each for each in collections if not isinstance(each, da.Array)]))
    return [_array_blocks(each) if isinstance(each, da.Array) else next(frames) for each in collections]


def _array_blocks(array: da.Array) -> Blocks:
    whole_rows = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
    delayed = whole_rows.to_delayed(optimize_graph=False)  # fusing would give each array its own copy of shared tasks
    shuffles = _shuffles(dict(array.__dask_graph__()))
    return Blocks(list(delayed.ravel()), whole_rows.chunks[0], shuffles, is_array=True)


def _frame_blocks(frames: list[Any]) -> list[Blocks]:
    """Plan the frames as one. Optimised apart, each would shuffle only its own columns, into an order of its own."""
    if not frames:
        return []
    # These are the steps of `optimize` without its tuning, which joins Parquet partitions when few columns are read.
    plans = collections_to_expr(frames).simplify().lower_completely().simplify().fuse().operands
    graphs = [plan.__dask_graph__() for plan in plans]
    if not _share_shuffles(graphs):  # the optimiser can split a shuffle even so
        plain_plans = [frame.expr.lower_completely() for frame in frames]
        plain_graphs = [plan.__dask_graph__() for plan in plain_plans]
        if _share_shuffles(plain_graphs):
            plans, graphs = plain_plans, plain_graphs
    layer = f"frames-{dask.base.tokenize([plan._name for plan in plans])}"
    merged = HighLevelGraph.from_collections(layer, {key: task for graph in graphs for key, task in graph.items()})
    blocks = []
    for frame, plan, graph in zip(frames, plans, graphs):
        delayed = [Delayed(key, merged, layer=layer) for key in plan.__dask_keys__()]
        shuffles = _shuffles(graph)
        steps = list(frame.expr.walk())
        blocks.append(
            Blocks(
                delayed,
                lengths=(np.nan,) * len(delayed),
                shuffles=shuffles,
                is_array=False,
                sorted_by_index=frame.known_divisions,
                is_reordered=bool(shuffles) or any(map(_reorders, steps)),
                is_persisted=any(type(step).__name__ == "FromGraph" for step in steps),
            )
        )
    return blocks


def _reorders(step: Any) -> bool:
    """Whether a step of a frame's plan changes the order of rows, even where it needs no shuffle."""
    kind = type(step).__name__  # importing the classes would need pandas
    if kind == "FromPandas":
        return bool(step.sort) and not step.operand("frame").index.is_monotonic_increasing
    return kind in ("Sample", "SortValues")


def _share_shuffles(graphs: list[Mapping[Any, Any]]) -> bool:
    return len(set(map(_shuffles, graphs))) == 1


def _shuffles(graph: Mapping[Any, Any]) -> frozenset[str]:
    """Name the shuffles that a graph has yet to do. One that was persisted keeps its name, but needs no other task."""
    one_key_of = {key[0]: key for key in graph if isinstance(key, tuple) and isinstance(key[0], str)}
    return frozenset(
        name for name, key in one_key_of.items() if _SHUFFLE.fullmatch(name) and get_dependencies(graph, key) - {key}
    )


def lazy_answers(answer: Callable[[Any, Any], tuple[Any, ...]], model: Any, collection: Any) -> tuple[Any, ...]:
    """Give the arrays of `answer(model, rows)` for all rows of a collection, as lazy Dask arrays."""
    (blocks,) = cut([collection])
    if blocks.order_varies:
        warnings.warn(
            "X is shuffled anew each time that it is computed, so the answers may be in another order than the "
            "frame's rows; to match them up, call frame = frame.persist() first",
            stacklevel=4,
        )
    one = shared(model)
    results = [dask.delayed(_answer)(answer, one, block) for block in blocks.delayed]
    return tuple(
        da.concatenate(
            [
                da.from_delayed(result[place], (length, *empty.shape[1:]), meta=empty)
                for result, length in zip(results, blocks.lengths)
            ]
        )
        for place, empty in enumerate(answer(model, []))
    )


def _answer(answer: Callable[[Any, Any], tuple[Any, ...]], model: Any, rows: Any) -> tuple[Any, ...]:
    return answer(model, rows)


def shared(model: Any) -> Any:
    """Make the one task that gives a model to all others. Dask runs it again if a worker is lost."""
    return dask.delayed(_open_model)(Broadcast(model))


def _open_model(broadcast: Broadcast) -> Any:
    return broadcast.open()
