"""Gathering batches into groups that fill a forward pass."""

from collections.abc import Iterable, Iterator

from monitor.domain.moments import Measurement
from monitor.domain.records import Batch
from monitor.scoring.scorer import Scorer

GROUP_SAMPLES = 64
GROUP_BYTES = 64 << 20


def measured(
    scorer: Scorer, batches: Iterable[Batch]
) -> Iterator[tuple[Batch, Measurement | None]]:
    """Runs of inputs with their measurements, and probed batches with None."""
    for group in _groups(batches):
        if group[0].probed:
            yield group[0], None
            continue
        for index, start, measurement in scorer.observe(group):
            yield group[index][start : start + len(measurement)], measurement


def _groups(batches: Iterable[Batch]) -> Iterator[list[Batch]]:
    group: list[Batch] = []
    for batch in batches:
        if group and batch.probed:
            yield group
            group = []
        group.append(batch)
        is_full = sum(map(len, group)) >= GROUP_SAMPLES
        if batch.probed or is_full or sum(each.nbytes for each in group) >= GROUP_BYTES:
            yield group
            group = []
    if group:
        yield group
