import shutil

import pytest

from tests.compatibility.inputs import write_inputs
from tests.compatibility.stored import ARCHIVES


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    """A folder with the samples of each release, under its version."""
    folder = tmp_path_factory.mktemp("samples")
    for archive in ARCHIVES.glob("*.zip"):
        shutil.unpack_archive(archive, folder / archive.stem)
    return folder


@pytest.fixture(scope="session")
def _inputs(tmp_path_factory):
    write_inputs(folder := tmp_path_factory.mktemp("inputs"))
    return folder


@pytest.fixture
def here(_inputs, tmp_path, monkeypatch):
    """The current folder, which holds the input files."""
    shutil.copytree(_inputs, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def shell(ecoc, here):
    """Runs one line of arguments among the input files, checks its exit code, and gives its standard output."""
    return lambda line, exit_code=0: ecoc(*line.split(), exit_code=exit_code).stdout


@pytest.fixture(scope="session")
def cluster(scheduler):
    """The flag that sends a command to the shared cluster."""
    return f"--scheduler {scheduler}"
