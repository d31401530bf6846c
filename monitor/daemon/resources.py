"""Giving back what the C libraries hold on to once work is done."""

import ctypes

_PROCESS = ctypes.CDLL(None)
_OMP_PAUSE_SOFT = 1


def release_free_memory() -> None:
    """glibc keeps each thread's high-water mark, and selection runs on any thread of the pool."""
    if trim := getattr(_PROCESS, "malloc_trim", None):
        trim(0)


def release_compute_threads() -> None:
    """End the OpenMP team that torch started for the calling thread. The next pass starts another.

    While the teams of all threads outnumber the cores, even idle ones, GNU OpenMP sleeps between
    operators instead of spinning. That costs a worker about a fifth of its rate.
    """
    if pause := getattr(_PROCESS, "omp_pause_resource_all", None):
        pause(_OMP_PAUSE_SOFT)
