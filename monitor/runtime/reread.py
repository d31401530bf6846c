"""Reading a window's inputs again from the source, since none are stored."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from copy import deepcopy
from dataclasses import dataclass, replace

from monitor.domain.errors import BadRecord
from monitor.domain.records import Batch, Position, Span
from monitor.domain.windows import Window
from monitor.runtime.ports import Archive, RecordDecoder
from monitor.runtime.stream import Stream

MAX_BYTES = 512 << 20
_FORWARDED_ENOUGH = 32  # a probe forwards only a sample of a window


@dataclass(frozen=True)
class Reread:
    batches: Sequence[Batch]
    shortfall: str | None  # why they are too few to judge by

    @property
    def samples(self) -> int:
        return sum(map(len, self.batches))


def reread(stream: Stream, windows: Sequence[Window], max_samples: int) -> Reread:
    """Up to `max_samples` inputs, from the newest windows first."""
    batches: list[Batch] = []
    room, size, probed = max_samples, 0, False
    with closing(stream.open_archive()) as archive:
        for batch in _inputs(archive, stream.decoder, windows):
            probed |= batch.probed is not None
            # A copy, or the slice would keep its whole record in memory.
            if len(kept := deepcopy(replace(batch[:room], probed=None))):
                batches.append(kept)
                room, size = room - len(kept), size + kept.nbytes
            if room <= 0 or size > MAX_BYTES:
                return Reread(batches, None)
    found = max_samples - room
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


def _inputs(archive: Archive, decoder: RecordDecoder, windows: Sequence[Window]) -> Iterator[Batch]:
    for window in sorted(windows, key=lambda each: (each.time, each.id), reverse=True):
        spans: dict[Position, list[Span]] = {}
        for span in window.spans:
            spans.setdefault(span.position, []).append(span)
        for record in archive.read(list(spans)):
            with suppress(BadRecord):  # such as an object that has expired since
                if (batch := decoder.decode(record)) is not None:
                    yield from _spanned(batch, spans[record.position])


def _spanned(batch: Batch, spans: Sequence[Span]) -> Iterator[Batch]:
    if batch.probed:
        yield batch
        return
    ordered = batch.sorted_by_segment()
    for span in spans:
        yield from ordered[span.start : span.stop].runs()
