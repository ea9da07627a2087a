"""Saving a model removes and replaces only a model's files."""

import shutil
import tempfile
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from dask_ecoc import InputError, load
from dask_ecoc.model import folder
from dask_ecoc.model.store_state import resolve
from dask_ecoc.storage import files

SAMPLES = Path(__file__).with_name("samples")


def save(sample, url):
    model = load(SAMPLES / sample)
    folder.write_model(files.absolute(url), model._parts, model._facts)


def names(path):
    return {each.name for each in path.iterdir()}


def saved_names(sample):
    with tempfile.TemporaryDirectory() as empty:
        save(sample, empty)
        return names(Path(empty))


def test_a_users_files_in_a_model_folder_stay(tmp_path):
    save("v1-grouped", tmp_path)
    array = next(tmp_path.glob("profiles.values.*"))
    shutil.copy(array, tmp_path / f"backup.{array.name}")
    shutil.copy(array, tmp_path / array.name.replace("profiles", "backup"))
    np.save(tmp_path / "classes.text.0123456789abcdef.npy", [1])
    (tmp_path / "notes").mkdir()
    own = names(tmp_path) - saved_names("v1-grouped")
    save("v1-bch", tmp_path)
    assert len(own) == 4
    assert names(tmp_path) == own | saved_names("v1-bch")


@pytest.mark.parametrize("name", ["classes.text.0123456789abcdef.npy", "model.json", "run.json"])
def test_a_users_file_with_a_name_like_ours_is_refused(tmp_path, name):
    if name == "run.json":
        save("v1-bch", tmp_path)
    (tmp_path / name).write_text('{"about": "my dask-ecoc model"}')
    with pytest.raises(InputError, match=f"other files, such as {name}"):
        save("v1-grouped", tmp_path)
    assert "about" in (tmp_path / name).read_text()


@pytest.mark.parametrize("damage", ["no description", "a short description", "a short array"])
def test_what_is_left_of_a_model_is_replaced(tmp_path, damage):
    save("v1-grouped", tmp_path)
    path = next(tmp_path.glob("profiles.values.*" if "array" in damage else "model.json"))
    path.write_bytes(path.read_bytes()[:99])
    if damage == "no description":
        path.unlink()
    save("v1-bch", tmp_path)
    assert names(tmp_path) == saved_names("v1-bch")


def test_brackets_in_a_remote_path_are_not_a_pattern():
    root = f"memory://{uuid.uuid4().hex}"
    for sample, name in [("v1-grouped", "v1"), ("v1-grouped", "v[1]"), ("v1-bch", "v[1]")]:
        save(sample, f"{root}/{name}")
    assert set(files.names_in(f"{root}/v1")) == saved_names("v1-grouped")
    assert set(files.names_in(f"{root}/v[1]")) == saved_names("v1-bch")


def test_a_second_writer_waits_for_the_first_to_complete_its_model(tmp_path, caplog):
    first = load(SAMPLES / "v1-grouped")
    url = files.absolute(tmp_path)
    with ThreadPoolExecutor(1) as threads:
        with folder.reserved(url) as lock:
            entries = [folder.write_part(url, part) for part in first._parts]
            second = threads.submit(save, "v1-bch", tmp_path)
            while "waiting" not in caplog.text and not second.done():
                threading.Event().wait(0.01)
            folder.write_description(url, entries, first._facts, lock)
            assert len(load(tmp_path).classes) == len(first.classes)
        second.result()
    assert names(tmp_path) == saved_names("v1-bch")


def test_a_folder_with_a_users_store_json_is_no_store(tmp_path):
    (tmp_path / "store.json").write_text('[{"label": "shop", "text": "corner"}]')
    assert resolve(str(tmp_path)) == str(tmp_path)


@pytest.mark.parametrize("name", ["data.csv?sig=hidden", "data.csv"])
def test_a_file_on_the_web_is_no_store(tmp_path, name):
    class AnswersEverything(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return str(tmp_path / "data.csv")

    (tmp_path / "data.csv").write_text("label,text\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(AnswersEverything, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        try:
            assert resolve(url) == url
            if "?" in name:
                with pytest.raises(InputError, match=r"data.csv\?\*\*\* is not a model"):
                    load(url)
        finally:
            server.shutdown()
