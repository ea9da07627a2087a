"""Binary learners. Each public one is a scikit-learn classifier, and can also learn the columns of a code."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dask_ecoc.learners.bound_minimiser import BoundMinimiser
    from dask_ecoc.learners.fisher import CompressiveFisher, FisherEnsemble
    from dask_ecoc.learners.hard_margin import HardMarginSVM, NotSeparableError
    from dask_ecoc.learners.kernel_fisher import KernelFisher

__all__ = [
    "BoundMinimiser",
    "CompressiveFisher",
    "FisherEnsemble",
    "HardMarginSVM",
    "KernelFisher",
    "NotSeparableError",
]

# Imported on first use, so that the streaming learners beside them do not pay for scikit-learn.
_MODULES = {
    "BoundMinimiser": "bound_minimiser",
    "CompressiveFisher": "fisher",
    "FisherEnsemble": "fisher",
    "HardMarginSVM": "hard_margin",
    "KernelFisher": "kernel_fisher",
    "NotSeparableError": "hard_margin",
}


def __getattr__(name: str) -> type:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
