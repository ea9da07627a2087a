"""Separate scheduler and worker processes: what is checked before work, S3, TLS, and secrets."""

import json
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest

from tests.catalogue import catalogue, write_tsv
from tests.faults.processes import ROOT, wait_until
from tests.s3_server import SECRET_KEY, free_ports


@pytest.fixture
def rows(tmp_path):
    return write_tsv(tmp_path / "rows.tsv", catalogue(30, 5))


def ecoc(processes, scheduler, *arguments, exit_code=0, **options):
    client = processes.start("ecoc", *arguments, "--scheduler", scheduler.address, **options)
    return client.finish(exit_code) + client.stderr


def test_a_member_with_another_release_is_named(processes, rows, tmp_path):
    older = {"patches": {"dask_ecoc.__version__": "0.0.1"}}
    scheduler = processes.scheduler(**older)
    processes.worker(scheduler.address, "--name", "sound")
    processes.worker(scheduler.address, "--name", "stale", **older)
    said = ecoc(processes, scheduler, "train", rows, "--out", tmp_path / "model", exit_code=1)
    assert "(stale) has dask-ecoc 0.0.1" in said and "the scheduler has dask-ecoc 0.0.1" in said
    assert "sound" not in said and [path.name for path in tmp_path.iterdir()] == ["rows.tsv"]


def test_a_folder_that_workers_do_not_share_is_refused(processes, rows, tmp_path):
    """Each process has a memory file system of its own, as each host has a disk."""
    scheduler = processes.scheduler()
    processes.worker(scheduler.address, "--name", "apart")
    said = ecoc(processes, scheduler, "train", rows, "--out", "memory://m/model", "--work", tmp_path, exit_code=1)
    assert "(apart) does not see memory://m/model" in said


def test_a_run_waits_for_its_first_worker(processes, rows, tmp_path):
    scheduler = processes.scheduler()
    client = processes.start("ecoc", "train", rows, "--out", tmp_path / "model", "--scheduler", scheduler.address)
    wait_until(lambda: "no workers" in client.stderr or not client.alive())
    processes.worker(scheduler.address)
    assert "wrote" in client.finish()


def test_a_task_that_kills_every_worker_is_a_clear_error(site):
    site.traps.set("kill", ["census"])
    site.scheduler = site.processes.scheduler(environment={"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"})
    site.start_worker()
    assert "in the census stage, most likely for lack of memory" in site.run(exit_code=1)["message"]


def test_everything_on_s3_over_tls_and_no_secret_shows(processes, rows, tmp_path, s3_server, s3_url):
    subprocess.run([ROOT / "cluster" / "make-certificates.sh", tmp_path / "tls"], check=True, capture_output=True)
    plain = s3_server.environment
    secure = {"environment": plain | {"DASK_CONFIG": str(tmp_path / "tls" / "dask.yaml")}}
    scheduler = processes.scheduler(f"tls://127.0.0.1:{free_ports(1)[0]}", **secure)
    workers = [processes.worker(scheduler.address, **secure) for _ in range(2)]
    s3 = fsspec.filesystem("s3")
    s3.put(str(rows), f"{s3_url}/data/rows.tsv")
    s3.pipe(f"{s3_url}/job.toml", b'train = "data"\nout = "store"\n[store]')
    run = partial(ecoc, processes, scheduler, **secure)

    said = run("run", f"{s3_url}/job.toml")
    assert "made version 1" in said
    said += run("predict", f"{s3_url}/store", f"{s3_url}/data", "--out", f"{s3_url}/p.jsonl", "--work", s3_url)
    s3.invalidate_cache()
    answers = [json.loads(line)["labels"][0] for line in s3.cat(f"{s3_url}/p.jsonl").splitlines()]
    assert sum(answer == label for answer, (label, _) in zip(answers, catalogue(30, 5), strict=True)) > 140

    without_certificate = ecoc(
        processes, scheduler, "train", rows, "--out", tmp_path / "m", exit_code=2, environment=plain
    )
    assert "TLS" in without_certificate
    wrong = secure | {"environment": secure["environment"] | {"AWS_SECRET_ACCESS_KEY": f"wrong-{SECRET_KEY}"}}
    workers.append(processes.worker(scheduler.address, "--name", "locked-out", **wrong))
    said += run("train", f"{s3_url}/data", "--out", f"{s3_url}/model", exit_code=1)
    assert "(locked-out) cannot reach the storage" in said

    logs = said + "".join(process.stderr for process in (scheduler, *workers))
    assert SECRET_KEY not in logs
    assert not any(
        SECRET_KEY.encode() in content for content in s3.cat(s3_url, recursive=True, on_error="omit").values()
    )


def test_a_signed_link_is_neither_shown_nor_stored(processes, rows, tmp_path):
    pytest.importorskip("aiohttp")
    scheduler = processes.scheduler()
    worker = processes.worker(scheduler.address)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        link = f"http://127.0.0.1:{server.server_port}/rows.tsv?signature=hunter2"
        (tmp_path / "job.toml").write_text(f'train = "{link}"\nout = "store"\n[store]\n[input]\nskip_bad_rows = true')
        rows.write_text(rows.read_text() + "\tno label\n")
        said = ecoc(processes, scheduler, "run", tmp_path / "job.toml")
        rows.unlink()
        said += ecoc(processes, scheduler, "run", tmp_path / "job.toml", exit_code=2)
        server.shutdown()
    assert "rows.tsv?***" in said and "hunter2" not in said + worker.stderr + scheduler.stderr
    assert not [path for path in tmp_path.glob("store/**/*") if path.is_file() and b"hunter2" in path.read_bytes()]
