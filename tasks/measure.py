"""Wall time, peak memory and peak disk of a process and all its descendants, and the tables that benchmarks print."""

import os
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

SAMPLE_SECONDS = 0.1
MOST_SAMPLING_SHARE = 0.02  # of one core: reading PSS walks every page of a process


@dataclass
class Usage:
    """Peaks are sampled, so a spike shorter than the time between samples can be missed."""

    seconds: float = 0.0
    peak_bytes: int = 0  # all processes together, shared pages counted once (PSS)
    largest_process_bytes: int = 0  # RSS, which is what Dask holds against a worker's limit
    folder_bytes: int = 0


@contextmanager
def measure(pid: int | None = None, folder: Path | None = None) -> Iterator[Usage]:
    """Watch a process tree, by default our own, and a folder. Peaks are kept up to date; `seconds` is set last."""
    usage, root, done = Usage(), psutil.Process(pid), threading.Event()

    def watch() -> None:
        pause = 0.0
        while not done.wait(pause):
            before = time.thread_time()
            _sample(root, usage)
            usage.folder_bytes = max(usage.folder_bytes, bytes_below(folder) if folder else 0)
            pause = max(SAMPLE_SECONDS, (time.thread_time() - before) / MOST_SAMPLING_SHARE)

    watcher = threading.Thread(target=watch, daemon=True)
    start = time.perf_counter()
    watcher.start()
    try:
        yield usage
    finally:
        usage.seconds = time.perf_counter() - start
        done.set()
        watcher.join()
        _sample(root, usage)


def _sample(root: psutil.Process, usage: Usage) -> None:
    total = 0
    with suppress(psutil.Error):  # any process may end at any moment
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                memory = process.memory_full_info()
                total += getattr(memory, "pss", memory.rss)  # only Linux has PSS
                usage.largest_process_bytes = max(usage.largest_process_bytes, memory.rss)
    usage.peak_bytes = max(usage.peak_bytes, total)


def bytes_below(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # a run removes files as it goes
                total += os.path.getsize(f"{parent}/{name}")
    return total


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, and a blank line after it."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
