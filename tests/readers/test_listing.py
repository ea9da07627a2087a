import bz2
import gzip
import lzma
import shutil
import zipfile
from pathlib import Path

import fsspec
import pytest

from dask_ecoc import InputError
from dask_ecoc.model.store_state import create_store
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.storage.documents import DocumentFolder
from tests.readers.outcome import read, refusal

CONTENT = b"label,text\n" + b"a,steel pan\n" * 20
MODEL = Path(__file__).parents[1] / "model" / "samples" / "v1-bch"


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


def names(root, given=""):
    return [source.name.removeprefix(f"{root}/") for source in list_sources([f"{root}/{given}"])]


@pytest.mark.parametrize("given", ["export [2024]/*.csv", "export [2024]*/a.csv", "*/[a-c].csv", "**/a.csv"])
def test_brackets_are_a_pattern_only_where_no_name_has_them(file, tmp_path, given):
    file("export [2024]/a.csv", "")
    file("export 2/d.tsv", "")
    assert names(tmp_path, given) == ["export [2024]/a.csv"]


@pytest.mark.parametrize("given", ["", "*", "*/*.csv", "**/*.csv"])
def test_links_are_followed_and_no_folder_is_read_twice(file, tmp_path, given):
    root = file("input/january/a.csv", "").parents[1]
    (root / "february").symlink_to(file("archive/february/a.csv", "").parent)
    (root / "current").symlink_to("january")
    (root / "january" / "loop").symlink_to(root)
    (root / "above").symlink_to(tmp_path)
    file("beside.csv", "")
    assert names(root, given) == ["february/a.csv", "january/a.csv"]


def test_a_link_to_nothing_is_refused_where_it_would_be_read(file, tmp_path):
    file("a.csv", "")
    (tmp_path / "march").symlink_to("unmounted")
    assert names(tmp_path, "*.csv") == ["a.csv"]
    with pytest.raises(InputError, match="march is a link"):
        names(tmp_path)


@pytest.mark.parametrize("given", ["", "*", "**/*"])
def test_the_products_own_folders_are_left_out_unless_named(file, tmp_path, given):
    model = shutil.copytree(MODEL, tmp_path / "model")
    shutil.copytree(model, tmp_path / "half", ignore=shutil.ignore_patterns("*.json"))
    create_store(DocumentFolder(str(tmp_path / "store")))
    for name in ("model.ecoc-work/parse/a.parquet", "answers/_ecoc-predictions.json", "answers/part-0.parquet"):
        file(name, "")
    file("shop/store.json", '{"label": "a", "text": "pan"}')
    assert names(tmp_path, given) == ["shop/store.json"]
    assert names(tmp_path, "answers") == ["answers/part-0.parquet"]


def test_empty_keys_that_mark_folders_are_no_files(s3_url):
    s3 = fsspec.filesystem("s3")
    bucket, _, root = s3_url.removeprefix("s3://").partition("/")
    for key in ("", "empty/", "2024/", "2024_$folder$"):
        s3.call_s3("put_object", Bucket=bucket, Key=f"{root}/{key}", Body=b"")
    s3.pipe_file(f"{s3_url}/2024/a.csv", CONTENT)
    for given in ("", "*", "**", "*/*.csv", "2024/"):
        assert names(s3_url, given) == ["2024/a.csv"]


def test_a_file_and_links_to_it_are_read_once_under_its_own_name(file, tmp_path):
    rows = file("in/rows.csv", CONTENT)
    for name in ("a-latest.csv", "z-latest.csv"):
        (tmp_path / "in" / name).symlink_to(rows)
    assert [source.name for source in list_sources([str(tmp_path / "in")])] == [str(rows)]
