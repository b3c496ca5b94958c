"""The limits that a container sets, which are lower than what the host reports."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The cores within the CPU quota. More threads would use it up early, and then all stall."""
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, round(min([own, *(quota for quota in _cpu_quotas() if quota > 0)])))


def _cpu_quotas() -> Iterator[float]:
    with suppress(KeyError, ValueError):
        yield float(os.environ["CPU_CORES"])  # of a Hugging Face Space
    for folder, is_unified in _groups("cpu"):
        names = ["cpu.max"] if is_unified else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        with suppress(OSError, ValueError):
            quota, period = " ".join((folder / name).read_text() for name in names).split()
            yield int(quota) / int(period)


def memory_limits() -> Iterator[tuple[int, int]]:
    """For each cgroup of this process: its limit, and its use without the page cache."""
    for folder, is_unified in _groups("memory"):
        limit = "memory.max" if is_unified else "memory.limit_in_bytes"
        keys = ("anon", "shmem") if is_unified else ("total_rss", "total_shmem")
        with suppress(OSError, ValueError):
            most, stat = int((folder / limit).read_text()), folder / "memory.stat"
            rows = map(str.split, stat.read_text().splitlines() if stat.exists() else [])
            yield most, sum(int(value) for key, value in rows if key in keys)


def _groups(controller: str) -> Iterator[tuple[Path, bool]]:
    """Each cgroup's folder, and whether it is version 2. A container's own is at the root."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                root = _CGROUPS / controller if controllers else _CGROUPS
                own = Path(name.lstrip("/"))
                yield from ((root / each, not controllers) for each in (own, *own.parents))
