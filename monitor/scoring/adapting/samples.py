"""Picking rows from batches, and splitting them into what is fitted to and what is held out."""

from collections.abc import Sequence

import numpy as np

from monitor.domain.moments import Integers
from monitor.domain.records import Batch

UNLABELLED = -1

_RUN = 4  # neighbouring frames are alike, so they stay on one side of a split


def take(batches: Sequence[Batch], rows: Integers) -> list[Batch]:
    """`rows` count through the batches, and must ascend."""
    taken, start = [], 0
    for batch in batches:
        own = rows[(rows >= start) & (rows < start + len(batch))] - start
        if len(own):
            taken.append(batch if len(own) == len(batch) else batch[own])
        start += len(batch)
    return taken


def halves(count: int) -> tuple[Integers, Integers]:
    """The same every time, and each a fair sample even of rows that come sorted."""
    runs = np.arange(count) // _RUN
    flips = np.random.default_rng(0).integers(2, size=count)
    first = (runs + flips[runs // 2]) % 2 == 0
    return np.flatnonzero(first), np.flatnonzero(~first)


def labels_of(batches: Sequence[Batch]) -> Integers:
    known = (np.full(len(b), UNLABELLED) if b.labels is None else b.labels for b in batches)
    return np.concatenate(list(known)).astype(np.int64)
