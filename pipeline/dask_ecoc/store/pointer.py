"""Following a store's `current` pointer, which is all that a reader needs."""

from dask_ecoc.errors import InputError
from dask_ecoc.store.files import StoreFiles
from dask_ecoc.store.state import is_store, read_state


def resolve(url: str) -> str:
    """Return the current version's model folder if `url` is a model store, and otherwise `url` itself."""
    files = StoreFiles(url)
    if not is_store(files):
        return url
    state = read_state(files)
    if version := state.version(state.current):
        return files.url(version.model)
    raise InputError(f"the model store {url} has no current version yet")
