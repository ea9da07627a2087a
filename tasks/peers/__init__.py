"""Run other extreme classifiers on feature matrices, in a Python environment of their own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil

from tasks.measure import measure

PEERS = ("pecos", "napkinxc", "omikuji", "recall_tree", "output_code")
THREADS = 2
MEMORY_SHARE = 0.75  # of this machine; a peer that takes more is stopped
POLL_SECONDS = 0.5
REQUIREMENTS = (
    ("numpy<2", "scipy<1.14", "scikit-learn", "napkinxc==0.7.2", "omikuji==0.5.2", "vowpalwabbit==9.11.9"),
    ("--no-deps", "libpecos==1.2.8"),  # its declared dependencies include PyTorch, which XR-Linear does not use
)


@dataclass(frozen=True)
class PeerResult:
    """Figures are None unless `status` is "ok". Top-5 and top-10 are also None for a peer that gives one answer."""

    name: str
    status: str  # "ok", "exceeded N s" or "does not fit"
    top1: float | None = None  # fractions of all test rows
    top5: float | None = None
    top10: float | None = None
    train_seconds: float | None = None
    predict_microseconds: float | None = None  # a row, with the model loaded
    model_bytes: int | None = None
    peak_bytes: int | None = None
    ranked: np.ndarray | None = field(default=None, repr=False)  # test rows by places; -1 where it gave no answer


def install(data: Path) -> Path:
    """Make the peers' environment under `data`, unless it is there, and return its interpreter."""
    folder = data.absolute() / "peers"
    python, record = folder / "bin" / "python", folder / "requirements.json"
    wanted = json.dumps(REQUIREMENTS)
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    if not record.exists() or record.read_text() != wanted:
        for arguments in REQUIREMENTS:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *arguments], check=True, stdout=sys.stderr)
        record.write_text(wanted)
    return python


def vectorise(folder: Path, ngrams: dict, data: Path) -> tuple[float, float]:
    """Turn `train.txt` and `test.txt` into matrices. Gives the seconds for the first, and µs a row for the second."""
    command = [install(data), Path(__file__).with_name("tf_idf.py"), folder, json.dumps(ngrams | {"threads": THREADS})]
    seconds, microseconds = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return seconds, microseconds


def run_peer(name: str, matrices: Path, data: Path, time_limit: float) -> PeerResult:
    """Train and test a peer, within `time_limit` seconds for everything.

    `matrices` holds `train.npz` and `test.npz` (SciPy CSR; or `.npy`, if dense), and `train_labels.npy` and
    `test_labels.npy` (class numbers, -1 for a class that training lacks). Or else there is only
    `train_labels.npz`, of rows by labels, and the caller scores the answers.
    """
    if name not in PEERS:
        raise ValueError(f"no peer is called {name!r}; there are {', '.join(PEERS)}")
    python = install(data)
    memory_limit = int(MEMORY_SHARE * psutil.virtual_memory().total)
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(THREADS))
    with tempfile.TemporaryDirectory(dir=data) as folder:
        scratch = Path(folder)
        command = [python, Path(__file__).with_name("trial.py"), name, matrices, scratch, THREADS, memory_limit]
        with (scratch / "log").open("w") as log:
            process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=os.environ | threads)
        status, peak_bytes = _supervise(process, time_limit, memory_limit)
        if status != "ok":
            return PeerResult(name, status)
        if process.returncode:
            raise RuntimeError(f"{name} failed:\n{(scratch / 'log').read_text()[-2000:]}")
        report = json.loads((scratch / "report.json").read_text())
        if report["status"] != "ok":
            return PeerResult(name, **report)
        ranked = np.load(scratch / "ranked.npy")
    if not (matrices / "test_labels.npy").exists():
        return PeerResult(name, peak_bytes=peak_bytes, ranked=ranked, **report)
    truth = np.load(matrices / "test_labels.npy")[:, None]
    hits = (ranked == truth) & (truth >= 0)
    accuracy = {f"top{k}": float(hits[:, :k].any(axis=1).mean()) for k in (1, 5, 10) if k <= ranked.shape[1]}
    return PeerResult(name, peak_bytes=peak_bytes, **accuracy, **report)


def _supervise(process: subprocess.Popen, time_limit: float, memory_limit: int) -> tuple[str, int]:
    deadline = time.monotonic() + time_limit
    with measure(process.pid) as usage:
        try:
            while process.poll() is None:
                if usage.peak_bytes > memory_limit:
                    return "does not fit", usage.peak_bytes
                if time.monotonic() > deadline:
                    return f"exceeded {time_limit:g} s", usage.peak_bytes
                time.sleep(POLL_SECONDS)
        finally:
            process.kill()
            process.wait()
    return "ok", usage.peak_bytes
