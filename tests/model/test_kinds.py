import subprocess
import sys

SCRIPT = """
import sys
from dask_ecoc.model import kinds
assert all(kinds.part_type(kind).kind == kind for kind in kinds._PARTS)
print(*sys.modules)
"""


def test_every_kind_has_its_class_and_none_needs_the_runtime():
    modules = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split()
    assert not {"dask", "distributed", "dask_ecoc.runtime", "sklearn"} & set(modules)
