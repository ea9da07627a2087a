"""Hold each stage's estimated memory against what the workers have."""

from math import ceil

from distributed.system import MEMORY_LIMIT

from dask_ecoc.errors import InputError
from dask_ecoc.recipes.shared.sizing import WORKER_BYTES, Shape, needs
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.learning import Settings

_USABLE = 0.95  # of its limit: a worker is restarted beyond this


def task_room(runner: Runner) -> int:
    """Bytes that one task may take, on the worker that has the least for each of its threads."""
    return _room(*_tightest(runner))


def require_room(runner: Runner, shape: Shape, settings: Settings) -> None:
    """Refuse a run of which some stage would not fit."""
    limit, threads = _tightest(runner)
    stage, need = max(needs(shape, settings).items(), key=lambda item: item[1])
    if need <= _room(limit, threads):
        return
    enough = ceil((WORKER_BYTES + threads * need) / _USABLE / 1e8) / 10
    remedies = ["use fewer workers", "raise --memory-limit", *["give each worker fewer threads"] * (threads > 1)]
    if stage in ("statistics", "solve") or (stage in ("select", "experts", "blend") and shape.features > 256):
        remedies.append("have fewer features (--compress)")
    elif settings.recipe == "bch" and stage in ("train", "calibrate"):
        remedies.append("have fewer columns (--columns)")
    raise InputError(
        f"{shape.rows:,} rows of {shape.features:,} features and {shape.classes:,} classes need workers of about "
        f"{enough:g} GB for the {stage} stage, but a worker has {limit / 1e9:.2g} GB; "
        f"{', '.join(remedies[:-1])} or {remedies[-1]}"
    )


def _tightest(runner: Runner) -> tuple[int, int]:
    """A worker's limit and threads. Without workers or limits, this machine's memory stands in."""
    workers = runner.client.scheduler_info(n_workers=-1)["workers"].values() if runner.client else []
    limits = [(each["memory_limit"] or MEMORY_LIMIT, each["nthreads"]) for each in workers]
    return min(limits, key=lambda each: _room(*each), default=(MEMORY_LIMIT, 1))


def _room(limit: int, threads: int) -> int:
    return int(_USABLE * limit - WORKER_BYTES) // threads
