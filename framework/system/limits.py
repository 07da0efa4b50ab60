"""The cores, memory and open files that this process may use."""

import math
import os
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
DESCRIPTORS = 65_536  # A master needs about seven for each worker.
MIN_SLOT_BYTES = 256 << 20  # the least memory for each slot, when the number of slots is not given


def default_slots() -> int:
    """Return how many tasks to run at once: one for each core, as far as the memory allows."""
    return max(1, min(usable_cores(), usable_memory_bytes() // MIN_SLOT_BYTES))


def usable_cores() -> int:
    """Return the number of cores that this process's affinity and cgroups allow it."""
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    quotas = [
        *_cgroup_numbers("", "cpu.max"),
        *_cgroup_numbers("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    allowed = [math.ceil(quota / period) for quota, period in quotas if quota > 0]
    return min([cores, *allowed])


def usable_memory_bytes() -> int:
    """Return the machine's memory, or the lowest limit of this process's cgroups if that is less."""
    limits = [*_cgroup_numbers("", "memory.max"), *_cgroup_numbers("memory", "memory.limit_in_bytes")]
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical_bytes, *(limit for (limit,) in limits)])


def private_memory_bytes() -> int:
    """Return the memory that this process holds, without the files that it has mapped.

    Where the system does not tell that cheaply, return the most that the process has ever held.
    """
    with suppress(OSError), open("/proc/self/statm", "rb", buffering=0) as file:
        _, resident_pages, shared_pages, *_ = file.read(256).split()
        return (int(resident_pages) - int(shared_pages)) * os.sysconf("SC_PAGE_SIZE")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _cgroup_numbers(controller: str, *names: str) -> Iterator[list[int]]:
    """Yield the numbers in these files, for this process's cgroup and for each above it.

    `controller` is a controller of cgroups v1, such as "memory", or is empty for v2.
    """
    lines = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if controller not in controllers.split(","):
            continue
        for group in (Path(path), *Path(path).parents):
            folder = CGROUPS / controller / group.relative_to("/")
            with suppress(OSError, ValueError):  # It has no such file, or says "max".
                yield [int(word) for name in names for word in (folder / name).read_text().split()]


def raise_descriptor_limit() -> int:
    """Raise the limit on open files as far as is needed and allowed, and return it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return DESCRIPTORS
    for wanted in (DESCRIPTORS, 10_240):  # macOS allows less than its hard limit says.
        allowed = wanted if hard == resource.RLIM_INFINITY else min(hard, wanted)
        limit = max(soft, allowed)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
            return limit
    return soft


def open_descriptors() -> int:
    """Return the number of descriptors that this process has open."""
    try:
        return len(os.listdir("/dev/fd"))
    except OSError:  # Not even one is left to look with.
        return DESCRIPTORS
