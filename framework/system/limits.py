"""The cores, memory and open files that this process may use."""

import os
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
DESCRIPTORS = 65_536  # a master needs about seven for each worker
MIN_SLOT_BYTES = 256 << 20


def default_slots() -> int:
    return max(1, min(usable_cores(), usable_memory_bytes() // MIN_SLOT_BYTES))


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*_settings("", "cpu.max"), *_settings("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([cores, *(-(-quota // period) for quota, period in quotas if quota > 0)])


def usable_memory_bytes() -> int:
    limits = [*_settings("", "memory.max"), *_settings("memory", "memory.limit_in_bytes")]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *(limit for (limit,) in limits)])


def private_memory_bytes() -> int:
    """Return the memory that this process holds, without the files that it has mapped.

    Where the system does not tell that cheaply, return the most that the process has ever held.
    """
    with suppress(OSError), open("/proc/self/statm", "rb", buffering=0) as file:
        _, resident_pages, shared_pages, *_ = file.read(256).split()
        return (int(resident_pages) - int(shared_pages)) * os.sysconf("SC_PAGE_SIZE")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _settings(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, in this process's cgroup and each above it. The v2 controller is ""."""
    lines = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        for group in (Path(path), *Path(path).parents) if controller in controllers.split(",") else ():
            folder = CGROUPS / controller / group.relative_to("/")
            with suppress(OSError, ValueError):  # It has no such file, or says "max".
                yield [int(word) for name in names for word in (folder / name).read_text().split()]


def raise_descriptor_limit() -> int:
    """As far as it is needed and allowed. Returns the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return DESCRIPTORS
    for wanted in (DESCRIPTORS, 10_240):  # macOS allows less than its hard limit says.
        with suppress(ValueError, OSError):
            wanted = max(soft, wanted if hard == resource.RLIM_INFINITY else min(hard, wanted))
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return wanted
    return soft


def open_descriptors() -> int:
    try:
        return len(os.listdir("/dev/fd"))
    except OSError:  # Not even one is left to look with.
        return DESCRIPTORS
