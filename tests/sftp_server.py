"""A real SFTP server for tests: OpenSSH's `sftp-server`, on loopback.

paramiko answers the SSH connection in place of `sshd`, which needs an account of its own when root starts it.
"""

import json
import secrets
import shutil
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import suppress

import fsspec.config
import paramiko
import pytest


class _Login(paramiko.ServerInterface):
    def __init__(self, password: str) -> None:
        self._password = password

    def check_auth_password(self, username, password):
        return paramiko.AUTH_SUCCESSFUL if password == self._password else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED


class _Relay(paramiko.SubsystemHandler):
    """Joins a channel to an `sftp-server` process."""

    def start_subsystem(self, name, transport, channel):
        with subprocess.Popen(["sftp-server"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            threading.Thread(target=self._answer, args=(server, channel), daemon=True).start()
            with suppress(OSError):
                while request := channel.recv(1 << 16):
                    server.stdin.write(request)
                    server.stdin.flush()

    @staticmethod
    def _answer(server, channel):
        with suppress(OSError, ValueError, EOFError):
            while answer := server.stdout.read1(1 << 16):
                channel.sendall(answer)


def _serve(listener: socket.socket, password: str, transports: list[paramiko.Transport]) -> None:
    host_key = paramiko.ECDSAKey.generate()
    with suppress(OSError):
        while connection := listener.accept()[0]:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            transports.append(transport := paramiko.Transport(connection))
            transport.add_server_key(host_key)
            transport.set_subsystem_handler("sftp", _Relay)
            transport.start_server(threading.Event(), _Login(password))


@pytest.fixture(scope="session")
def sftp_server() -> Iterator[str]:
    """The server's URL. This process and those that it starts log in with its password, and try no key or agent."""
    if not shutil.which("sftp-server"):
        pytest.skip("needs OpenSSH: put `sftp-server` on PATH")
    login = {"password": secrets.token_hex(), "allow_agent": False, "look_for_keys": False}
    transports: list[paramiko.Transport] = []
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.MonkeyPatch.context() as patch:
        patch.setitem(fsspec.config.conf, "sftp", login)
        patch.setenv("FSSPEC_SFTP", json.dumps(login))
        threading.Thread(target=_serve, args=(listener, login["password"], transports), daemon=True).start()
        yield f"sftp://tests@127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)
    for transport in transports:
        transport.close()


@pytest.fixture
def sftp_url(sftp_server, tmp_path_factory) -> str:
    """A new, empty folder on the server."""
    return f"{sftp_server}{tmp_path_factory.mktemp('sftp')}"
