"""How soon a model of places answers a row or two, and in how much memory: `python -m tasks.latency`.

Each figure is taken in turns with its yardstick, and is the median of the turns.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from statistics import median
from urllib.request import Request, urlopen

import click
import psutil

from dask_ecoc import ECOCClassifier, load
from tasks.compare import SETS, write_labels, write_matrices
from tasks.datasets import build, data_option
from tasks.measure import bytes_below, print_table
from tasks.peers import install
from tasks.runs import ecoc, model_parts, read_rows

_TURNS = 7
_ROWS = 2000
_CONNECTIONS = 8
_LOAD_SECONDS = 2
_ECOC = [sys.executable, "-m", "dask_ecoc"]


def row_milliseconds(model: Path, texts: list[str], matrices: Path, data: Path) -> tuple[float, float]:
    """Time single rows: ours from text, and PECOS's from the same rows' features. Both keep their default threads."""
    loaded = load(model)

    def ours() -> float:
        times = []
        for text in texts[:_ROWS]:
            start = time.perf_counter()
            loaded.predict([text])
            times.append(time.perf_counter() - start)
        return median(times)

    command = [install(data), Path(__file__).parent / "peers" / "single_rows.py", matrices, str(_ROWS)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:

        def theirs() -> float:
            print(file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        turns = [(theirs(), ours()) for _ in range(_TURNS + 1)][1:]
    their_time, our_time = map(median, zip(*turns))
    return 1e3 * our_time, 1e3 * their_time


async def _requests_a_second(port: int, requests: list[bytes]) -> float:
    """Keep some connections busy. The client is bare, since it shares the cores with the server."""
    waiting = cycle(requests)
    end = time.perf_counter() + _LOAD_SECONDS

    async def ask() -> int:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        count = 0
        while time.perf_counter() < end:
            writer.write(next(waiting))
            head = await reader.readuntil(b"\r\n\r\n")
            if not head.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(head.decode())
            await reader.readexactly(int(head.partition(b"content-length: ")[2].partition(b"\r")[0]))
            count += 1
        writer.close()
        return count

    return sum(await asyncio.gather(*(ask() for _ in range(_CONNECTIONS)))) / _LOAD_SECONDS


@contextmanager
def _server(model: Path) -> Iterator[tuple[int, int]]:
    """Serve a model, and give the process's id and the port."""
    with subprocess.Popen([*_ECOC, "serve", model, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.pid, int(server.stdout.readline().rpartition(":")[2])
        finally:
            server.terminate()


def server_rates(model: Path, texts: list[str]) -> tuple[float, float]:
    """Count the requests a second to /predict, and to /health, which does nothing, with the same bodies."""
    bodies = [json.dumps({"instances": [text], "top": 5}).encode() for text in texts]
    head = b"POST /predict HTTP/1.1\r\nhost: here\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    requests = [head % len(body) + body for body in bodies]
    alike = [each.replace(b"POST /predict", b"GET /health", 1) for each in requests]
    with _server(model) as (_, port):
        turns = [[asyncio.run(_requests_a_second(port, each)) for each in (requests, alike)] for _ in range(_TURNS)]
    predicting, empty = map(median, zip(*turns))
    return predicting, empty


def private_megabytes(model: Path, texts: list[str]) -> tuple[float, float]:
    """Give what a server has to itself beside another, beyond what it has with a tiny model; and the model's size."""

    def private(served: Path) -> int:
        with _server(served) as (_, first), _server(served) as (second, port):
            for each in (first, port):
                body = json.dumps({"instances": texts[:1000]}).encode()
                urlopen(Request(f"http://127.0.0.1:{each}/predict", body, {"content-type": "application/json"})).read()
            return psutil.Process(second).memory_full_info().uss

    with tempfile.TemporaryDirectory() as tiny:
        ECOCClassifier().fit(texts[:1000], [number % 50 for number in range(1000)]).save(tiny)
        return (private(model) - private(Path(tiny))) / 1e6, bytes_below(model) / 1e6


def process_seconds(model: Path, texts: list[str], scratch: Path) -> tuple[float, float]:
    def timed(*command: object) -> float:
        start = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        return time.perf_counter() - start

    (rows := scratch / "two.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts[:2]))
    predict = [*_ECOC, "predict", model, rows, "--out", scratch / "answers.csv"]
    imports = [sys.executable, "-c", "import numba, pyarrow, scipy.sparse"]
    ours, yardstick = map(median, zip(*[(timed(*predict), timed(*imports)) for _ in range(2 * _TURNS)]))
    return ours, yardstick


@click.command(help=__doc__)
@click.option("--model", type=click.Path(exists=True, path_type=Path), help="One of places, instead of training it.")
@click.option("--peer/--no-peer", default=True, help="Time single rows against PECOS, which must first be trained.")
@data_option
def main(model: Path | None, peer: bool, data: Path) -> None:
    train, test = build("places", data)
    texts = read_rows(test)["text"].to_pylist()
    with tempfile.TemporaryDirectory(dir=data) as folder:
        scratch = Path(folder)
        if not model:
            ecoc("train", train, "--out", model := scratch / "model")
        measured = {
            "the server, requests a second; the same requests to an empty route": server_rates(model, texts),
            "ecoc predict of two rows, s; the imports alone": process_seconds(model, texts, scratch),
            "a second server's own memory, MB; the model on disk": private_megabytes(model, texts),
        }
        if peer:
            write_matrices(model, {"train": train, "test": test}, scratch)
            write_labels(model_parts(model), SETS["places"], train, scratch)
            measured["one row in process, ms; PECOS"] = row_milliseconds(model, texts, scratch, data)
    rows = [[name, f"{ours:.4g}", f"{other:.4g}", f"{ours / other:.2f}x"] for name, (ours, other) in measured.items()]
    print_table(["measure; yardstick", "dask-ecoc", "yardstick", "ratio"], rows)


if __name__ == "__main__":
    main()
