import pytest

from dask_ecoc.errors import InputError
from dask_ecoc.settings.manifest import read_manifest


def test_relative_paths_start_from_the_manifest(tmp_path):
    path = tmp_path / "job.toml"
    path.write_bytes(b'\xef\xbb\xbftrain = ["a/*.tsv", "/b", "s3://c/d"]\r\ntest = "e"\r\nout = "f"\r\n[store]\r\n')
    manifest = read_manifest(str(path))
    assert manifest.train == (f"{tmp_path}/a/*.tsv", "/b", "s3://c/d")
    assert (manifest.test, manifest.out, manifest.store.keep) == ((f"{tmp_path}/e",), f"{tmp_path}/f", 5)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('train = "a"', "'out' is missing"),
        ('train = "a"\nout = ', "line 2"),
        ('train = "a"\nout = "b"\n[store]\nkep = 1', "unknown key 'store.kep'"),
        ('train = "a"\nout = "b"\n[input.purpose]\nliteral = true', "unknown key 'input.purpose'"),
        ('train = "a"\nout = "b"\n[store]\nkeep = 0', "store.keep"),
        ('train = "a"\nout = "b"\n[store]\nmargin = 2', "store.margin"),
        ('train = "a"\nout = "b"\n[store]\nretired = "c"', "store.retired must be a list"),
        ('train = "a"\nout = "b"\n[store]\nretired = [1.5]', "store.retired"),
        ('train = "a"\nout = "b"\nwork = "c"\n[store]', "cannot go with"),
    ],
)
def test_a_bad_manifest_is_refused_by_name(tmp_path, text, complaint):
    (path := tmp_path / "job.toml").write_text(text + "\n")
    with pytest.raises(InputError, match=complaint):
        read_manifest(str(path))
