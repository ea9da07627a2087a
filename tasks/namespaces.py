"""Train on cities across five network namespaces, all over TLS: `sudo python -m tasks.namespaces`.

The client, the scheduler, two workers and an S3 server each get a namespace, joined by a bridge that leads nowhere
else. The model is then compared with one from a local cluster. Needs Linux, iproute2, openssl and SeaweedFS's `weed`.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from dask_ecoc.jobs.saved_model import open_model
from tasks.datasets import build, data_option
from tasks.measure import print_table
from tests.s3_server import client_environment, server_command

HOSTS = {name: f"10.77.0.{n}" for n, name in enumerate(("s3", "scheduler", "worker1", "worker2", "client"), 1)}
S3_PORTS = range(18333, 18341)
SCHEDULER = f"tls://{HOSTS['scheduler']}:8786"
START_SECONDS = 120

_NO_DASHBOARD = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")
_ECOC, _DASK = ((sys.executable, "-m", module) for module in ("dask_ecoc", "dask"))
_UPLOAD = (
    "import sys, s3fs; s3 = s3fs.S3FileSystem(); s3.makedirs('cities', exist_ok=True); "
    "s3.put(sys.argv[1:], ['cities/train.tsv.gz', 'cities/test.tsv.gz'])"
)
_FINGERPRINT = (
    f"import sys; from {open_model.__module__} import open_model; print(open_model(sys.argv[1])[0].fingerprint)"
)


def _namespace(host: str) -> str:
    return f"ecoc-{os.getpid()}-{host}"


def _ip(host: str, command: str) -> str:
    return subprocess.check_output(["ip", "-json", "-n", _namespace(host), *command.split()], text=True)


@contextmanager
def network() -> Iterator[None]:
    with ExitStack() as stack:
        for host in ("switch", *HOSTS):
            subprocess.run(["ip", "netns", "add", _namespace(host)], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", _namespace(host)])
        _ip("switch", "link add name hub up type bridge")
        for host, address in HOSTS.items():
            _ip("switch", f"link add name {host} up master hub type veth peer name eth0 netns {_namespace(host)}")
            for command in (f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up"):
                _ip(host, command)
        yield


class Hosts:
    """Runs commands on a host, each host in an empty folder of its own."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self._stack = folder, stack
        self._environment = client_environment(f"https://{HOSTS['s3']}:{S3_PORTS[0]}") | {
            "PATH": os.environ["PATH"],
            "AWS_CA_BUNDLE": str(folder / "s3.pem"),
            "DASK_CONFIG": str(folder / "tls" / "dask.yaml"),
        }

    def serve(self, host: str, *command: object) -> None:
        log = self._stack.enter_context((self.folder / f"{host}.log").open("w"))
        process = self._start(host, command, stdout=log, stderr=log)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)

    def ask(self, *command: object) -> str:
        """Run a command on the client, and return its output."""
        with self._start("client", command, stdout=subprocess.PIPE) as process:
            output = process.communicate()[0]
        if process.returncode:
            raise click.ClickException(f"the client exited with {process.returncode}")
        return output

    def await_line(self, host: str, text: str) -> None:
        log, deadline = self.folder / f"{host}.log", time.monotonic() + START_SECONDS
        while text not in log.read_text():
            if time.monotonic() > deadline:
                raise click.ClickException(f"{host} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.2)

    def _start(self, host: str, command: tuple[object, ...], **streams: object) -> subprocess.Popen[str]:
        (home := self.folder / host).mkdir(exist_ok=True)
        inside = ["ip", "netns", "exec", _namespace(host), *map(str, command)]
        environment = self._environment | {"HOME": str(home), "TMPDIR": str(home)}
        return subprocess.Popen(inside, cwd=home, env=environment, text=True, **streams)


def start_servers(hosts: Hosts) -> None:
    folder = hosts.folder
    certificates = Path(__file__).parents[1] / "cluster" / "make-certificates.sh"
    subprocess.run([certificates, folder / "tls"], check=True, capture_output=True)
    request = f"req -x509 -nodes -newkey rsa:2048 -subj /CN=s3 -addext subjectAltName=IP:{HOSTS['s3']}".split()
    subprocess.run(
        ["openssl", *request, "-keyout", "s3.key", "-out", "s3.pem"], cwd=folder, check=True, capture_output=True
    )
    (folder / "s3").mkdir()
    tls = f"-s3.cert.file={folder}/s3.pem", f"-s3.key.file={folder}/s3.key"
    hosts.serve("s3", *server_command(folder / "s3", S3_PORTS, HOSTS["s3"]), *tls)
    hosts.serve("scheduler", *_DASK, "scheduler", "--host", SCHEDULER, *_NO_DASHBOARD)
    workers = [host for host in HOSTS if host.startswith("worker")]
    for host in workers:
        hosts.serve(host, *_DASK, "worker", SCHEDULER, "--name", host, "--nthreads", 1, *_NO_DASHBOARD)
    for host in workers:
        hosts.await_line(host, "Registered to")
    hosts.await_line("s3", "Start Seaweed S3 API Server")


def train(hosts: Hosts, inputs: tuple[object, object], store: object, *cluster: str) -> list[str]:
    manifest = hosts.folder / "cities.toml"
    manifest.write_text(f'train = "{inputs[0]}"\ntest = "{inputs[1]}"\nout = "{store}"\n[store]\n')
    summary = json.loads(hosts.ask(*_ECOC, "run", manifest, "--json", *cluster))
    top1, fingerprint = summary["metrics"]["test"]["new"]["top1"], hosts.ask(sys.executable, "-c", _FINGERPRINT, store)
    return [f"{summary['seconds']['total']:.1f}", f"{top1:.2%}", fingerprint.strip()]


@click.command(help=__doc__)
@data_option
def main(data: Path) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the namespaces are removed
    inputs = build("cities", data.resolve())
    with tempfile.TemporaryDirectory() as folder, network(), ExitStack() as stack:
        hosts = Hosts(Path(folder), stack)
        start_servers(hosts)
        hosts.ask(sys.executable, "-c", _UPLOAD, *inputs)
        uploaded = ("s3://cities/train.tsv.gz", "s3://cities/test.tsv.gz")
        apart = train(hosts, uploaded, "s3://cities/store", "--scheduler", SCHEDULER)
        traffic = {host: json.loads(_ip(host, "-stats link show eth0"))[0]["stats64"] for host in HOSTS}
        (hosts.folder / "tls" / "dask.yaml").write_text("")
        local = train(hosts, inputs, hosts.folder / "store")
    print_table(["cluster", "seconds", "test top-1", "model"], [["five namespaces", *apart], ["local", *local]])
    megabytes = [[host, *(f"{each[way]['bytes'] / 1e6:.1f}" for way in ("tx", "rx"))] for host, each in traffic.items()]
    print_table(["host", "MB sent", "MB received"], megabytes)
    if apart[-1] != local[-1]:
        raise click.ClickException("the two models differ")


if __name__ == "__main__":
    main()
