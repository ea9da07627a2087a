"""The `ecoc` program: the command line, in a process that it has to itself."""

import gc
import os
import threading
from contextlib import suppress

import psutil

_OBJECTS_BETWEEN_COLLECTIONS = 700_000  # imports make many, and no garbage
_EXIT_SECONDS = 2  # that a failed command may take to exit


def run() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    from dask_ecoc.cli import main

    try:
        main()
    except SystemExit as end:
        if end.code:
            timer = threading.Timer(_EXIT_SECONDS, _exit_now, [end.code])
            timer.daemon = True
            timer.start()
        raise
    finally:
        gc.freeze()  # or the exit would search every imported module for garbage


def _exit_now(code: int) -> None:
    """Python waits for every task on a thread, and none can be interrupted. One may have started Vowpal Wabbit."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    os._exit(code)


if __name__ == "__main__":
    run()
