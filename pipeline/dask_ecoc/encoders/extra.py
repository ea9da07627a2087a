"""Say what to install, where the extra is missing."""

from importlib.util import find_spec

from dask_ecoc.errors import InputError


def require_extra(*modules: str) -> None:
    if missing := [name for name in modules if not find_spec(name)]:
        raise InputError(
            f"an encoder needs {' and '.join(missing)}, here and on every worker: pip install 'dask-ecoc[encoder]'"
        )
