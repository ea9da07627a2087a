import subprocess
import sys

from packaging.version import Version

import dask_ecoc


def version_of(package):
    script = "import dask_ecoc; print(dask_ecoc.__version__)"
    return subprocess.check_output([sys.executable, "-c", script], cwd=package.parent, text=True).strip()


def test_the_version_follows_the_source_and_needs_no_git(package_copy):
    assert version_of(package_copy) == dask_ecoc.__version__ == str(Version(dask_ecoc.__version__))
    module = package_copy / "recipes" / "grouped" / "recipe.py"
    module.write_bytes(module.read_bytes().replace(b"\n", b"\r\n"))  # as git checks it out on Windows
    assert version_of(package_copy) == dask_ecoc.__version__
    module.write_bytes(module.read_bytes() + b"_GROUP_SIZE = 49")
    assert version_of(package_copy) != dask_ecoc.__version__
