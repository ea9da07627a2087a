"""Addresses on web servers, whose query string may be a secret signature."""

from importlib.util import find_spec

from dask_ecoc.errors import InputError


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def without_query(url: str) -> str:
    return url.partition("?")[0] if is_web(url) else url


def shown_address(url: str) -> str:
    """The address with stars in place of its query."""
    bare = without_query(url)
    return url if bare == url else f"{bare}?***"


def require_http_extra(url: str) -> None:
    if is_web(url) and not find_spec("aiohttp"):
        raise InputError(f'{shown_address(url)}: reading from a web server needs pip install "dask-ecoc[http]"')
