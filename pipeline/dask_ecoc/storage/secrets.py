"""Keep the secrets that a URL can hold out of messages and records."""

import re

_PASSWORD = re.compile(r"(?<=://)[^/\s:@]*:[^\s@]+@")
_QUERY = re.compile(r"""(https?://[^\s?'"]+\?)[^\s'"]*[^\s'":,.;)]""")  # where a signed link has its signature


def has_password(url: str) -> bool:
    return any(not re.match(r"[^:]*:\d+/", found) for found in _PASSWORD.findall(url))  # that would be a port


def redacted(text: str) -> str:
    """The text without the user names, passwords and query strings of its URLs."""
    return _QUERY.sub(
        r"\1***", _PASSWORD.sub(lambda found: "***@" if has_password(f"://{found[0]}") else found[0], text)
    )
