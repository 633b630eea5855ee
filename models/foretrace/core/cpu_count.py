"""The number of CPUs available to this process."""

from functools import cache

import loky


@cache
def count_usable_cpus() -> int:
    """Return the CPU count, limited by the process's affinity mask and its container's CPU quota."""
    return int(loky.cpu_count())
