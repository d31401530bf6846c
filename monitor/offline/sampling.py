"""Holding a bounded sample of inputs that may be too many for memory."""

from collections.abc import Iterable
from copy import deepcopy

from monitor.domain.records import Batch
from monitor.runtime.reread import MAX_BYTES


def spread_sample(batches: Iterable[Batch], most: int) -> list[Batch]:
    """All the samples if they fit, or else every second, fourth, eighth… of them.

    Files are often sorted by class or by time, so their first samples would mislead.
    """
    kept: list[Batch] = []
    stride, seen, held, size = 1, 0, 0, 0
    for batch in batches:
        if len(thinned := deepcopy(batch[-seen % stride :: stride])):
            kept.append(thinned)
        seen, held, size = seen + len(batch), held + len(thinned), size + thinned.nbytes
        while held > most or (size > MAX_BYTES and held > 1):
            kept, stride = _halved(kept), 2 * stride
            held, size = sum(map(len, kept)), sum(each.nbytes for each in kept)
    return kept


def _halved(batches: Iterable[Batch]) -> list[Batch]:
    halves, seen = [], 0
    for batch in batches:
        halves.append(deepcopy(batch[seen % 2 :: 2]))
        seen += len(batch)
    return [half for half in halves if len(half)]
