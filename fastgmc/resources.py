"""The cores and the memory that this process may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from math import ceil
from pathlib import Path

from fastgmc.errors import TooLargeError

TRIFLE = 2**26  # bytes that are not worth asking the system about
CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def default_thread_count() -> int:
    """Capped by CPU affinity, by a container's quota, and by OMP_NUM_THREADS, which joblib sets."""
    affinity = getattr(os, "sched_getaffinity", None)
    caps = [len(affinity(0)) if affinity else os.cpu_count() or 1, *_cpu_quota()]
    with suppress(ValueError):
        caps.append(int(os.environ.get("OMP_NUM_THREADS", "")))
    return min(cap for cap in caps if cap > 0)


def free_memory() -> float:
    """The bytes that this process may still take: its tightest limit, less what it holds."""
    import psutil  # not needed for small problems

    process = psutil.Process()
    used = process.memory_info()
    held = used.rss - getattr(used, "shared", 0)  # mapped files can be dropped
    limits = [*_group_limits("memory.max"), *_group_limits("memory.limit_in_bytes")]
    room = min([psutil.virtual_memory().total, *(x for (x,) in limits)]) - held
    if hasattr(process, "rlimit") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room = min(room, limit - used.vms)
    return max(room, 0)


def fits_in_memory(n_bytes: float) -> bool:
    return n_bytes <= TRIFLE or n_bytes <= free_memory()


def require_memory(
    n_bytes: float, purpose: str, available: float | None = None, place: str = "this process"
) -> None:
    """Raise `TooLargeError` if `n_bytes` exceeds what is available, by default on the host."""
    if available is None:
        available = free_memory() if n_bytes > TRIFLE else TRIFLE
    if n_bytes > available:
        raise TooLargeError(
            f"About {min(n_bytes, 1e300) / 2**30:,.2f} GiB of memory is needed, but {place} has "
            f"room for {available / 2**30:,.2f} GiB. It is for {purpose}."
        )


@cache
def _cpu_quota() -> list[int]:
    limits = [*_group_limits("cpu.max"), *_group_limits("cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return [ceil(quota / period) for quota, period in limits]


def _group_limits(*files: str) -> Iterator[list[int]]:
    """The numbers in these files of each control group that we are in, as under Docker or Slurm."""
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            group = Path(name.lstrip("/"))
            for folder in (CGROUPS / controllers / level for level in (group, *group.parents)):
                with suppress(OSError, ValueError):  # no such file, or no limit in it
                    yield [int(x) for file in files for x in (folder / file).read_text().split()]
