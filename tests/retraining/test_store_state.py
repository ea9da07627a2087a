from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from dask_ecoc.errors import InputError, StorageError
from dask_ecoc.model import store_state as state_module
from dask_ecoc.model.store_state import Version, change_state, create_store, read_state
from dask_ecoc.storage.documents import Document, DocumentFolder


def append_version(state):
    version = Version(number=len(state.versions), folder="", created=datetime.now(UTC), verdict="rejected")
    return state.model_copy(update={"versions": (*state.versions, version)})


def test_racing_writers_lose_no_change(files):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: change_state(files, append_version), range(24)))
    assert [version.number for version in read_state(files).versions] == list(range(24))


def test_a_writer_that_slept_while_its_state_was_cleared_away_tries_again(files, monkeypatch):
    monkeypatch.setattr(state_module, "STATES_KEPT", 2)
    seen = []

    def sleepy(state):
        seen.append(len(state.versions))
        if len(seen) == 1:
            for _ in range(5):
                change_state(files, append_version)
        return append_version(state)

    change_state(files, sleepy)
    assert seen == [0, 5]
    assert len(read_state(files).versions) == 6
    assert len(files.names("current")) == 2


def test_a_repeated_create_recognises_its_own_file(files):
    assert files.create("once.json", Document())
    assert files.create("once.json", Document())
    assert not files.create("once.json", read_state(files))


def test_runs_that_begin_a_store_together_all_succeed(url):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: create_store(DocumentFolder(url)), range(4)))
    assert DocumentFolder(url).names("") == ["store.json"]


def test_a_folder_with_other_files_is_not_made_a_store(url):
    DocumentFolder(url).write("work/thesis.json", Document())
    with pytest.raises(InputError, match="neither a model store nor empty: it holds work"):
        create_store(DocumentFolder(url))


def test_storage_without_conditional_writes_is_refused():
    class Careless(MemoryFileSystem):
        def pipe_file(self, path, value, mode="overwrite"):
            super().pipe_file(path, value)

    fsspec.register_implementation("careless", Careless)
    with pytest.raises(StorageError, match="ignores conditional writes"):
        create_store(DocumentFolder("careless://store"))


def test_a_damaged_state_is_named(files):
    files.write("current/0000000001.json", Document())
    fs, path = fsspec.url_to_fs(files.url("current/0000000001.json"))
    fs.pipe_file(path, b'{"current": ')
    with pytest.raises(StorageError, match=r"0000000001\.json is missing or damaged"):
        read_state(files)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "store.json").write_text('{"format": 2, "token": ""}')
    with pytest.raises(InputError, match="format 2"):
        create_store(DocumentFolder(str(tmp_path)))
