"""Classification with very many classes by error-correcting output codes, on Dask.

The names in `__all__`, and those that `dask_ecoc.bounds` and `dask_ecoc.learners` export, are the whole public
interface. Each is imported on first use, so that the command line starts quickly.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dask_ecoc.errors import EcocError, InputError
from dask_ecoc.version import __version__ as __version__

if TYPE_CHECKING:
    from dask_ecoc.api.model import Model, load
    from dask_ecoc.estimator import ECOCClassifier
    from dask_ecoc.retraining.store import Store

__all__ = ["ECOCClassifier", "EcocError", "InputError", "Model", "Store", "load"]

_HOMES = {"ECOCClassifier": "estimator", "Model": "api.model", "Store": "retraining.store", "load": "api.model"}

# onnxruntime and huggingface_hub report to their makers unless they find these at their import. Workers run this too.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
