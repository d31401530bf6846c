"""Reading a window's inputs again from the source, since none are stored."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from monitor.domain.errors import BadRecord
from monitor.domain.records import Batch, Position, Span
from monitor.domain.windows import Window
from monitor.runtime.late_labels import NO_LABELS, LateLabels
from monitor.runtime.ports import Archive, RecordDecoder
from monitor.runtime.stream import Stream
from monitor.selection.accuracy import UNLABELLED

MAX_BYTES = 512 << 20
_EARLIER_SAMPLES = 256
_FORWARDED_ENOUGH = 32  # a probe forwards only a sample of a window


@dataclass(frozen=True)
class Reread:
    batches: Sequence[Batch]
    shortfall: str | None  # why they are too few to judge by

    @property
    def samples(self) -> int:
        return sum(map(len, self.batches))


def reread(
    stream: Stream, windows: Sequence[Window], max_samples: int, labels: LateLabels = NO_LABELS
) -> Reread:
    """Up to `max_samples` inputs, from the newest windows first, then earlier labelled ones."""
    with closing(stream.open_archive()) as archive:
        newest = _inputs(archive, stream.decoder, windows, labels)
        batches, probed = _first(newest, max_samples, MAX_BYTES)
        found, spare = sum(map(len, batches)), MAX_BYTES - sum(each.nbytes for each in batches)
        earlier = _inputs(archive, stream.decoder, labels.earlier, labels)
        batches += _first(_labelled(earlier), _EARLIER_SAMPLES, spare)[0]
    if spare < 0:
        return Reread(batches, None)
    enough = min(stream.settings.window.policy.min_samples, max_samples)
    if found >= (min(enough, _FORWARDED_ENOUGH) if probed else enough):
        return Reread(batches, None)
    if probed:
        why = f"the probe forwarded only {found} inputs with its moments; have it forward more"
    elif found == sum(window.samples for window in windows):
        why = f"the windows hold only {found} inputs, which is under window.min_samples"
    else:
        why = f"the inputs are gone from the source ({found} are left); keep records for longer"
    return Reread(batches, why)


def _first(inputs: Iterator[Batch], room: int, spare_bytes: int) -> tuple[list[Batch], bool]:
    """As many as there is room for, and whether a probe sent any."""
    batches, probed = [], False
    while room > 0 and spare_bytes >= 0 and (batch := next(inputs, None)) is not None:
        probed |= batch.probed is not None
        # A copy, or the slice would keep its whole record in memory.
        if len(kept := deepcopy(replace(batch[:room], probed=None))):
            batches.append(kept)
            room, spare_bytes = room - len(kept), spare_bytes - kept.nbytes
    return batches, probed


def _labelled(inputs: Iterator[Batch]) -> Iterator[Batch]:
    for batch in inputs:
        if batch.labels is not None:
            yield batch[np.flatnonzero(batch.labels != UNLABELLED)]


def _inputs(
    archive: Archive, decoder: RecordDecoder, windows: Sequence[Window], labels: LateLabels
) -> Iterator[Batch]:
    for window in sorted(windows, key=lambda each: (each.time, each.id), reverse=True):
        spans: dict[Position, list[Span]] = {}
        for span in window.spans:
            spans.setdefault(span.position, []).append(span)
        for record in archive.read(list(spans)):
            with suppress(BadRecord):  # such as an object that has expired since
                if (batch := decoder.decode(record)) is not None:
                    ordered = labels.attach(
                        window, record.position.offset, batch.sorted_by_segment()
                    )
                    yield from _spanned(ordered, spans[record.position])


def _spanned(ordered: Batch, spans: Sequence[Span]) -> Iterator[Batch]:
    if ordered.probed:
        yield ordered
        return
    for span in spans:
        yield from ordered[span.start : span.stop].runs()
