import bz2
import gzip
import lzma
import zipfile

import fsspec
import pytest

from dask_ecoc import InputError
from dask_ecoc.readers.listing import list_sources
from tests.readers.outcome import read, refusal

CONTENT = b"label,text\n" + b"a,steel pan\n" * 20


def test_folders_and_globs_list_data_files_in_natural_order(file, tmp_path):
    for name in ("part-10.svm", "part-2.svm", "_SUCCESS", ".part-2.svm.crc", "~$a.csv", "_temporary/part-3.svm"):
        file(f"a [1]/{name}", "10 1:1\n" if "10" in name else "2 1:1\n")
    file("a [1]/part-5.svm", "")
    assert read(tmp_path / "a [1]").labels == read(tmp_path / "*" / "*.svm").labels == ["2", "10"]


def test_a_changed_file_is_another_source(file):
    before = list_sources([str(file("a.csv", CONTENT))])
    assert list_sources([str(file("a.csv", CONTENT + b"b,lid\n"))]) != before


@pytest.mark.parametrize("name", ["absent.csv", "*.csv", "."])
def test_nothing_to_read(tmp_path, name):
    with pytest.raises(InputError, match="no such file"):
        list_sources([str(tmp_path / name)])


def test_urls():
    with fsspec.open("memory://readers/a.csv", "wb") as file:
        file.write(CONTENT)
    assert read("memory://readers/a.csv").labels == ["a"] * 20


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files_whole_and_cut_short(file, suffix, module):
    packed = module.compress(CONTENT)
    assert read(file(f"a.csv.{suffix}", packed)).labels == ["a"] * 20
    assert "damaged or cut short" in refusal(file(f"b.csv.{suffix}", packed[:-12]), skip_bad_rows=True)
    assert f".{suffix}" in refusal(file("c.csv", packed))


def test_a_zip_holds_one_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.csv.zip", "w") as archive:
        archive.writestr("a.csv", CONTENT)
    assert len(read(tmp_path / "a.csv.zip").rows) == 20
    with zipfile.ZipFile(tmp_path / "a.csv.zip", "a") as archive:
        archive.writestr("b.csv", CONTENT)
    assert "holds 2 files" in refusal(tmp_path / "a.csv.zip")
    assert "save it as CSV" in refusal((tmp_path / "a.csv.zip").rename(tmp_path / "a.xlsx"))
