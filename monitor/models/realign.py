"""Undoing a shift: each scored layer's input is moved onto the moments that were expected."""

from collections.abc import Callable, Sequence

import numpy as np

from monitor.domain.errors import BadRecord, Cause
from monitor.domain.moments import Floats
from monitor.domain.records import Batch
from monitor.models.inputs.feed import Feed
from monitor.models.inputs.feeder import Feeder

PASS_VALUES = 5_000_000
"""Input values realigned in one pass: 33 images of 224 × 224, or 1,600 of 32 × 32."""

_ENOUGH_SAMPLES = 16


def sweep(feeder: Feeder, batches: Sequence[Batch], run: Callable[[Feed, bool], Floats]) -> Floats:
    """Return the rows that `run`, a pass of an `Aligner`, gives for the samples.

    A window that fits one pass is aligned exactly. A larger one, or one of mixed shapes, comes in
    shuffled parts, each aligned by itself and the parts before it, so that memory stays bounded.
    """
    order, batches = _shuffled(feeder, batches)
    rows: list[Floats] = []
    early: list[Feed] = []
    seen = 0
    for feed in feeder.passes(batches, PASS_VALUES):
        rows.append(run(feed, True))
        seen += len(feed)
        if seen < min(_ENOUGH_SAMPLES, len(order)):
            early.append(feed)
    # The first parts were aligned by too few samples to be trusted.
    rows[: len(early)] = [run(feed, False) for feed in early]
    return np.concatenate(rows)[np.argsort(order)]


def _shuffled(feeder: Feeder, batches: Sequence[Batch]) -> tuple[list[int], Sequence[Batch]]:
    """Reorder a window too large for one pass, so that each pass is a fair sample of it."""
    samples = sum(map(len, batches))
    if not samples:
        raise BadRecord(Cause.EMPTY, "there are no samples")
    first = next(batch for batch in batches if len(batch))
    if samples <= feeder.batch_size(first, PASS_VALUES):
        return list(range(samples)), batches
    singles = [batch[row : row + 1] for batch in batches for row in range(len(batch))]
    order = np.random.default_rng(0).permutation(samples).tolist()
    return order, [singles[row] for row in order]
