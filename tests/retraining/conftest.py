import pytest

from dask_ecoc.model.store_state import create_store
from dask_ecoc.storage.documents import DocumentFolder


@pytest.fixture(params=["disk", "s3"])
def url(request, tmp_path) -> str:
    return str(tmp_path / "store") if request.param == "disk" else request.getfixturevalue("s3_url")


@pytest.fixture
def files(url) -> DocumentFolder:
    files = DocumentFolder(url)
    create_store(files)
    return files
