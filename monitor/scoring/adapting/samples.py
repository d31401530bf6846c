"""Picking rows from batches, and splitting them into what is fitted to and what is held out."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np

from monitor.domain.moments import Integers
from monitor.domain.records import Batch

UNLABELLED = -1

_MOST_SAMPLES, _MOST_BYTES = 768, 512 << 20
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


def folds(count: int, parts: int) -> list[Integers]:
    """The same every time, and each a fair sample even of rows that come sorted."""
    runs = np.arange(count) // _RUN
    turns = np.random.default_rng(0).integers(parts, size=count)
    owners = (runs + turns[runs // parts]) % parts
    return [np.flatnonzero(owners == part) for part in range(parts)]


def thinned(batches: Sequence[Batch], most: int) -> list[Batch]:
    """A fair sample, the same every time, which keeps the labelled ones first."""
    order = np.random.default_rng(0).permutation(len(labels := labels_of(batches)))
    return take(batches, np.sort(order[np.argsort(labels[order] < 0, kind="stable")][:most]))


def labels_of(batches: Sequence[Batch]) -> Integers:
    known = (np.full(len(b), UNLABELLED) if b.labels is None else b.labels for b in batches)
    return np.concatenate(list(known)).astype(np.int64)


def shuffled_sample(batches: Iterable[Batch], goes_on: Callable[[], bool]) -> list[Batch]:
    """A bounded, fair sample in random order, a batch each, of what is read while `goes_on`."""
    rng = np.random.default_rng(0)
    kept: list[tuple[float, Batch]] = []  # a heap, which drops the lowest key
    size = 0
    for batch in batches:
        if not goes_on():
            break
        for row, key in enumerate(rng.random(len(batch)).tolist()):
            if len(kept) < _MOST_SAMPLES or key > kept[0][0]:
                single = replace(deepcopy(batch[row : row + 1]), probed=None)
                heapq.heappush(kept, (key, single))
                size += single.nbytes
            while len(kept) > _MOST_SAMPLES or size > _MOST_BYTES:
                size -= heapq.heappop(kept)[1].nbytes
    return [single for _, single in sorted(kept)]
