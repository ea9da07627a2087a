"""Imported by the fork server: the slow start-up that every local worker would otherwise repeat."""

import gc
from importlib import import_module

gc.disable()  # imports make much to scan and little to collect
for _module in ("jobs.train", "recipes.dense.recipe", "runtime.cluster", "cli"):
    import_module(f"dask_ecoc.{_module}")
import_module("distributed.versions").get_versions()  # a worker imports these packages to report on them
import_module("numba.core.registry").cpu_target.target_context.refresh()  # what loading a first kernel begins with
gc.freeze()
gc.enable()
