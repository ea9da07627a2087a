"""Run an `ecoc` command on workers that SLURM starts for it, over TLS, and release them afterwards.

    python cluster/slurm.py --workers 32 --queue batch -- run retrain.toml

Needs dask-jobqueue, and this Python environment at the same path on the nodes. Certificates come from Dask's
configuration (see make-certificates.sh); SLURM passes DASK_CONFIG and the storage's variables on to the workers.
Further options, such as the account, belong in dask-jobqueue's configuration.
"""

import argparse
import subprocess
import sys

from dask_jobqueue import SLURMCluster
from distributed import Security


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workers", type=int, required=True, help="jobs to submit, of one core each")
    parser.add_argument("--memory", default="6GiB", help="of each worker")
    parser.add_argument("--walltime", default="02:00:00")
    parser.add_argument("--patience", default="12h", help="how long to wait for the first worker")
    parser.add_argument("--queue", help="the SLURM partition")
    parser.add_argument("--interface", help="the network interface that joins this host and the nodes, such as ib0")
    parser.add_argument("command", nargs="+", help="the arguments for ecoc")
    options = parser.parse_args()

    security = Security()
    if not security.require_encryption:
        parser.error("without TLS, every user of the network could run code as you: see make-certificates.sh")
    with SLURMCluster(
        cores=1,
        memory=options.memory,
        walltime=options.walltime,
        queue=options.queue,
        interface=options.interface,
        job_name="ecoc",
        security=security,
        scheduler_options={"dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--dashboard-address", "127.0.0.1:0"],
    ) as cluster:
        cluster.scale(options.workers)
        try:
            cluster.wait_for_workers(1, options.patience)  # the others join as the queue lets them
        except TimeoutError:
            sys.exit(f"error: no worker joined within {options.patience}; see squeue, and the jobs' slurm-*.out files")
        command = [sys.executable, "-m", "dask_ecoc", *options.command, "--scheduler", cluster.scheduler_address]
        return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main())
