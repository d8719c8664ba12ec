"""Refuse work that cannot fit, before it starts."""

from contextlib import suppress
from pathlib import Path

from fastgmc.errors import TooLargeError

TRIFLE = 2**26  # bytes that are not worth asking the system about
CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def free_memory() -> float:
    """The bytes that this process may still take: its tightest limit, less what it holds."""
    import psutil  # not needed for small problems

    process = psutil.Process()
    used = process.memory_info()
    held = used.rss - getattr(used, "shared", 0)  # mapped files can be dropped
    room = min([psutil.virtual_memory().total, *_container_limits()]) - held
    if hasattr(process, "rlimit") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room = min(room, limit - used.vms)
    return max(room, 0)


def _container_limits() -> list[int]:
    """Those of this process's control groups, which Docker, Kubernetes and Slurm set."""
    limits = []
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, name = line.split(":", 2)
        if controllers in ("", "memory"):  # version 2, or version 1
            group, file = Path(name.lstrip("/")), "limit_in_bytes" if controllers else "max"
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # no such level, or no limit there
                    limits.append(
                        int((CGROUPS / controllers / folder / f"memory.{file}").read_text())
                    )
    return limits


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
