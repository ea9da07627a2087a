"""A real Azure Blob Storage server for tests: Azurite, on loopback."""

import base64
import os
import shutil
import socket
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress

import pytest

from tests.s3_server import START_SECONDS, free_ports

ACCOUNT = "tests"
KEY = base64.b64encode(b"test-secret-never-to-be-shown").decode()


def _await_port(process: subprocess.Popen, port: int) -> None:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.2)
    raise RuntimeError("Azurite did not start")


@pytest.fixture(scope="session")
def azure_server(tmp_path_factory) -> Iterator[None]:
    """A server with one container, `tests`. This process and those that it starts get its connection string.

    With a connection string, adlfs looks for credentials nowhere else.
    """
    adlfs = pytest.importorskip("adlfs")
    if not (program := shutil.which("azurite-blob")):
        pytest.skip("needs Azurite: put `azurite-blob` on PATH")
    (port,) = free_ports(1)
    connection = (
        f"DefaultEndpointsProtocol=http;AccountName={ACCOUNT};AccountKey={KEY};"
        f"BlobEndpoint=http://127.0.0.1:{port}/{ACCOUNT};"
    )
    options = ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"]
    server = subprocess.Popen(
        [program, "--blobHost", "127.0.0.1", "--blobPort", str(port), *options],
        cwd=tmp_path_factory.mktemp("azure"),
        env=os.environ | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"},
        stdout=subprocess.DEVNULL,
    )
    try:
        _await_port(server, port)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AZURE_STORAGE_CONNECTION_STRING", connection)
            adlfs.AzureBlobFileSystem.clear_instance_cache()
            adlfs.AzureBlobFileSystem(connection_string=connection).mkdir("tests")
            yield
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def azure_url(azure_server) -> str:
    """A new, empty folder on the server."""
    return f"az://tests/{uuid.uuid4().hex}"
