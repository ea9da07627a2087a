"""How many cores this process may use."""

import os


def usable_cores() -> int:
    return os.cpu_count() or 1
