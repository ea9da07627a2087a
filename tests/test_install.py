"""`.ci/check-install` tries real installs; this is the part of it that is quick."""

import os
import subprocess
import sys


def test_kernels_run_where_neither_the_install_nor_the_home_folder_can_be_written(tmp_path, package_copy):
    """A file in the place of a cache folder stops root too."""
    for module in package_copy.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    (tmp_path / "home").touch()
    (tmp_path / "temporary").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.endswith(("CACHE_DIR", "CACHE_HOME"))}
    environment |= {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "temporary")}
    script = "from dask_ecoc.readers import hashing as h; print(h.__file__, h.named_index(h.FNV_START) > 0)"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout.split() == [str(package_copy / "readers" / "hashing.py"), "True"], done.stderr
    assert not list((tmp_path / "temporary").iterdir())
