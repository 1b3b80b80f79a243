"""Tuning glibc's allocator to keep the daemon's resident memory low."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8  # malloc.h


def limit_malloc_arenas() -> None:
    """Use a single arena. By default glibc creates one for each thread, and does not shrink them."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def trim_heap() -> None:
    """Return freed heap memory to the kernel, as after loading a roster or scoring speech."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
