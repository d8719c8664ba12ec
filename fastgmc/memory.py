"""Refuse work that cannot fit, before it starts."""

import os

from fastgmc.errors import TooLargeError


def host_memory() -> float:
    """Bytes of physical memory, or infinity where the system does not say."""
    if not hasattr(os, "sysconf"):
        return float("inf")
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def require_memory(
    n_bytes: float, purpose: str, available: float | None = None, place: str = "this machine"
) -> None:
    """Raise `TooLargeError` if `n_bytes` exceeds what is available, by default the host's."""
    available = host_memory() if available is None else available
    if n_bytes > available:
        raise TooLargeError(
            f"About {n_bytes / 2**30:,.2f} GiB of memory is needed, but {place} has "
            f"{available / 2**30:,.2f} GiB, for {purpose}."
        )
