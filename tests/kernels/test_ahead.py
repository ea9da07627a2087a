import inspect
import json
import os
import subprocess
import sys

from dask_ecoc.kernels import ahead

USUAL = json.loads(ahead.USUAL.read_text())
SCRIPT = """
import json
from dask_ecoc.kernels import ahead
wanted = [entry for use, *entry in json.loads(ahead.USUAL.read_text()) if use == "few"]
ahead.compile_ahead(["few"], least_cores=1)
print(sum(ahead.is_cached(*ahead._kernel(*entry)) for entry in wanted))
"""


def test_each_usual_kernel_exists_and_takes_as_many_arguments():
    assert 0 < len(USUAL) <= 256  # the queue gives each a byte
    for _, name, arguments in USUAL:
        kernel, signature = ahead._kernel(name, arguments)
        assert len(inspect.signature(kernel.py_func).parameters) == len(signature), name


def test_only_the_first_run_compiles_ahead_and_says_so(package_copy):
    quickest = [entry for use, *entry in USUAL if use == "sparse"][-2:]
    (package_copy / "kernels" / "usual.json").write_text(json.dumps([["few", *entry] for entry in quickest]))
    environment = os.environ | {"PYTHONPATH": str(package_copy.parent)}
    first, later = (
        subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True, check=True)
        for _ in range(2)
    )
    assert first.stdout == later.stdout == "2\n"
    assert first.stderr.count("compiling kernels") == 1
    assert not later.stderr
