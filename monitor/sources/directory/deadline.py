"""Work in a folder, given up if its mount hangs. A large folder may take as long as it needs."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import TypeVar

from monitor.outbound.deadline import DeadlineCaller

STEP_TIMEOUT = timedelta(seconds=20)
_TURN_S = 1.0

Result = TypeVar("Result")


def in_time(root: Path, step: Callable[[], Result]) -> Result:
    """Raises `Unavailable` if the step does not end in time."""
    if not threading.main_thread().is_alive():
        return step()  # a probe sends its last record at exit, when Python 3.12 starts no thread
    return _caller(root).call(step)


def each_in_time(root: Path, steps: Iterator[Result]) -> list[Result]:
    """Run the steps to their end. Raises `Unavailable` if one does not end in time."""
    results = []

    def take_turn() -> bool:
        ends = time.monotonic() + _TURN_S
        for result in steps:
            results.append(result)
            if time.monotonic() > ends:
                return True
        return False

    while in_time(root, take_turn):
        pass
    return results


@cache
def _caller(root: Path) -> DeadlineCaller:
    """One for each folder, so that a hung mount holds one thread however often it is tried."""
    return DeadlineCaller(f"the directory {root}", STEP_TIMEOUT)


# A forked child lacks the thread that would end a call in progress.
os.register_at_fork(after_in_child=_caller.cache_clear)
