import os

import pytest
from fsspec.implementations.ftp import FTPFileSystem

from dask_ecoc.errors import DamagedFileError, InputError, StorageError
from dask_ecoc.storage import files
from dask_ecoc.storage.files import File
from dask_ecoc.storage.secrets import redacted


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path):
    return files.absolute(tmp_path) if request.param == "disk" else request.getfixturevalue("s3_url")


def test_a_write_that_fails_leaves_the_old_file(folder):
    files.write(f"{folder}/a", b"old")
    with pytest.raises(StorageError, match=r"cannot write .*/a: no room"), files.replacing(f"{folder}/a") as file:
        file.write(b"half of the new")
        raise OSError("no room")
    assert files.read_if_present(f"{folder}/a") == b"old"
    assert files.names_in(folder) == ["a"]


@pytest.mark.parametrize("damaged", [None, b"", b"one t", b"one twO"])
def test_damage_to_a_piece_of_a_file_is_noticed(folder, damaged):
    piece = File(f"{folder}/a", 3, files.checksum([b"two"]), offset=4)
    files.write(piece.url, b"one ", b"two")
    assert piece.read() == b"two"
    files.remove(piece.url)
    if damaged is not None:
        files.write(piece.url, damaged)
    with pytest.raises(DamagedFileError):
        piece.read()


def test_absolute_urls():
    assert files.absolute("a/b/") == f"file://{os.getcwd()}/a/b"
    assert files.absolute("s3://bucket/a/") == "s3://bucket/a"
    assert files.absolute("memory://a/b") == "memory://a/b"
    assert files.url_beside("ftp://me@127.0.0.1:21/a/*", FTPFileSystem, "/a/b") == "ftp://me@127.0.0.1:21/a/b"


@pytest.mark.parametrize(
    "url", ["ftp://me:hunter2@127.0.0.1/a", "s3://key:hunter2/+x@bucket/a", "simplecache::memory://a"]
)
def test_urls_with_passwords_or_chains_are_refused(url):
    with pytest.raises(InputError, match=r"password|chained") as refusal:
        files.absolute(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("cannot read https://host/a.csv?sig=x%2F&se=1: gone", "cannot read https://host/a.csv?***: gone"),
        ("url='sftp://me:pw@host/a'", "url='sftp://***@host/a'"),
        ("http://host:8080/a@b.csv", "http://host:8080/a@b.csv"),
        ("s3://bucket/part-?.csv", "s3://bucket/part-?.csv"),
    ],
)
def test_redaction(text, shown):
    assert redacted(text) == shown
