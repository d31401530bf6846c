"""Giving freed memory back to the system."""

import ctypes

_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None)


def release_free_memory() -> None:
    """glibc keeps each thread's high-water mark, and selection runs on any thread of the pool."""
    if _TRIM:
        _TRIM(0)
