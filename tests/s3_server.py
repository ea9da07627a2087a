"""A real S3 server for tests: SeaweedFS, with every port on one address of this machine."""

import json
import os
import shutil
import socket
import subprocess
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

ACCESS_KEY = "test-access-key"
SECRET_KEY = "test-secret-never-to-be-shown"
START_SECONDS = 180
_LISTENERS = ("master", "volume", "filer", "s3")


def find_weed() -> str | None:
    """Return the SeaweedFS program: the one that ECOC_WEED names, or else `weed` on PATH."""
    return shutil.which(os.environ.get("ECOC_WEED", "weed"))


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def client_environment(endpoint: str) -> dict[str, str]:
    """Return the variables that send S3 clients to `endpoint` with the test keys, whatever else is configured."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "FSSPEC_S3_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def server_command(folder: Path, ports: Sequence[int], s3_host: str = "127.0.0.1") -> list[str]:
    """Return the command for a server with its data in `folder`. Of eight `ports`, the first serves S3."""
    keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "tests", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    port_options = [f"-{listener}.port{kind}" for listener in reversed(_LISTENERS) for kind in ("", ".grpc")]
    return [
        str(find_weed()),
        "server",
        f"-dir={folder}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        *(f"{option}={port}" for option, port in zip(port_options, ports, strict=True)),
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=1024",
        "-volume.max=64",
        "-volume.minFreeSpace=0",
        "-s3",
        f"-s3.ip.bind={s3_host}",
        f"-s3.config={folder / 's3.json'}",
        "-s3.port.iceberg=0",
    ]


class S3Server:
    """A server on loopback with one bucket, `tests`."""

    def __init__(self, folder: Path) -> None:
        ports = free_ports(2 * len(_LISTENERS))
        self.port = ports[0]
        self._ports = ports
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.environment = client_environment(self.endpoint)
        self._log = folder / "weed.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(server_command(folder, ports), cwd=folder, stdout=log, stderr=log)

    def await_bucket(self) -> None:
        import s3fs

        fs = s3fs.S3FileSystem(key=ACCESS_KEY, secret=SECRET_KEY, endpoint_url=self.endpoint)
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                socket.create_connection(("127.0.0.1", self.port)).close()
                with suppress(FileExistsError):
                    fs.mkdir("tests")
                fs.pipe_file("tests/ready", b"ready")
                return
            time.sleep(0.2)
        raise RuntimeError(f"SeaweedFS did not start:\n{self._log.read_text()[-2000:]}")

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        for port in self._ports:
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                leftover.unlink()


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory) -> Iterator[S3Server]:
    """The server, with this process and the processes that it starts from now on pointed at it."""
    if not find_weed():
        pytest.skip("needs SeaweedFS: put `weed` on PATH or name it in ECOC_WEED")
    server = S3Server(tmp_path_factory.mktemp("s3"))
    try:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in server.environment.items():
                patch.setenv(name, value)
            server.await_bucket()
            yield server
    finally:
        server.stop()


@pytest.fixture
def s3_url(s3_server) -> str:
    """A new, empty folder on the server."""
    return f"s3://tests/{uuid.uuid4().hex}"
