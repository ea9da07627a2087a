"""How many cores this process may use, given its CPU affinity and its cgroup's quota."""


def usable_cores() -> int:
    """The default number of threads."""
    from joblib import cpu_count  # not at the top: a caller that names its threads need not wait for the import

    return int(cpu_count())


def default_workers() -> int:
    """The default number of local worker processes.

    Dask also finds the quota of a cgroup below the root, such as a systemd unit's. Predicting must not import it.
    """
    from dask.system import cpu_count

    return min(usable_cores(), cpu_count())
