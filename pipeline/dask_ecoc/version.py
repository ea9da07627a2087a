"""The version: a release number, and after it a digest of the package's source.

The digest tells apart any two commits whose code differs, and an edited checkout too. It needs neither git nor a new
install, and a wheel has the same one as the checkout that it was built from. Workers must have their client's version,
and work files are reused only by the version that wrote them.

The build runs this file by itself, so it imports only the standard library.
"""

import hashlib
from pathlib import Path

RELEASE = "0.2.0"

_SOURCE_SUFFIXES = (".py", ".json", ".html")


def _source_digest(package: Path) -> str:
    sources = {path.relative_to(package).as_posix() for path in package.rglob("*") if path.suffix in _SOURCE_SUFFIXES}
    digest = hashlib.sha256()
    for name in sorted(name for name in sources if "/." not in f"/{name}"):  # editors leave hidden copies
        digest.update(name.encode() + b"\0" + (package / name).read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]


__version__ = f"{RELEASE}+s{_source_digest(Path(__file__).parent)}"
