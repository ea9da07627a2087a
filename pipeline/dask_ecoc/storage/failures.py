"""Tell a failure of storage from a fault in the code. Each backend has exception types of its own."""

from traceback import walk_tb


def is_storage_failure(error: BaseException) -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    return isinstance(error, OSError) or any(module.partition(".")[0] == "fsspec" for module in modules)
