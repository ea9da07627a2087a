"""Keep the secrets that a URL can hold out of messages and records."""

import re

_PASSWORD = re.compile(r"(?<=://)[^/\s:@]*:[^\s@]+@")
_SIGNED = r"""https?://[^\s?'"]+\?|\w+://[^\s?'"]+\?(?=[^\s'"]*sig(?:nature)?=)"""  # elsewhere, ? may be a wildcard
_QUERY = re.compile(rf"""({_SIGNED})[^\s'"]*[^\s'":,.;)]""", re.IGNORECASE)


def has_password(url: str) -> bool:
    return any(not re.match(r"[^:]*:\d+/", found) for found in _PASSWORD.findall(url))  # that would be a port


def is_signed(url: str) -> bool:
    """Whether a URL ends in a query string. It then names one file, and no name can be appended to it."""
    return bool(_QUERY.match(url))


def redacted(text: str) -> str:
    """The text without the user names, passwords and query strings of its URLs."""
    return _QUERY.sub(
        r"\1***", _PASSWORD.sub(lambda found: "***@" if has_password(f"://{found[0]}") else found[0], text)
    )
