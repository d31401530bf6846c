"""Labels that came after their samples were scored, for inputs that are read again."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from monitor.domain.records import Batch
from monitor.domain.windows import SampleAddress, SampleLabel, Window
from monitor.selection.accuracy import UNLABELLED
from monitor.selection.pooling import episode
from monitor.store import labels, windows
from monitor.store.database import Transaction

_MOST_SEARCHED = 1000  # windows, over all segments
_MOST_EARLIER = 256  # windows that have labels
_MOST_RECORDS = 2048  # of those windows


@dataclass(frozen=True)
class LateLabels:
    of_records: Mapping[str, labels.Joined] = field(default_factory=dict)  # by window key
    of_samples: Mapping[SampleAddress, SampleLabel] = field(default_factory=dict)
    # The newest windows have had no time for labels, so those of their episode stand in.
    earlier: Sequence[Window] = ()

    def attach(self, window: Window, offset: int, ordered: Batch) -> Batch:
        """`ordered` is the record at this offset, sorted by segment. Its own labels stand."""
        joined = self.of_records.get(window.key, {})
        if ordered.labels is not None or not (joined or self.of_samples):
            return ordered
        found = [
            self.of_samples.get(SampleAddress(window.id, offset, row))
            or SampleLabel(joined.get(key, UNLABELLED), is_fair=True)
            for row, key in enumerate(_places(ordered))
        ]
        if all(each.label == UNLABELLED for each in found):
            return ordered
        given, fair = map(np.array, zip(*found, strict=True))
        return replace(ordered, labels=given, picked=~fair)


NO_LABELS = LateLabels()


def late_labels(tx: Transaction, newest: Sequence[Window], *, picked: bool = False) -> LateLabels:
    """Those of these windows and their episodes. `picked` samples would bias an accuracy."""
    if not newest:
        return NO_LABELS
    stream = newest[0].stream
    given = labels.of_samples(tx, stream)
    of_samples = {at: each for at, each in given.items() if picked or each.is_fair}
    if not of_samples and not labels.any_joined(tx, stream):
        return NO_LABELS

    earlier = earlier_windows(tx, newest)
    keys = labels.keys_joined(tx, stream, [window.key for window in earlier])
    records = {(at.window, at.offset) for at in of_samples}

    def labelled() -> Iterator[Window]:
        room = _MOST_RECORDS
        for window in earlier:
            spans = window.spans
            if window.key not in keys:
                spans = tuple(s for s in spans if (window.id, s.position.offset) in records)
            if spans and room > 0:
                yield replace(window, spans=spans[-room:])
                room -= len(spans)

    kept = list(islice(labelled(), _MOST_EARLIER))
    of_records = labels.load_joined(tx, stream, [window.key for window in (*newest, *kept)])
    return LateLabels(of_records, of_samples, kept)


def earlier_windows(tx: Transaction, newest: Sequence[Window]) -> list[Window]:
    """The rest of each segment's episode, newest first."""
    last = {window.segment: window for window in sorted(newest, key=lambda w: (w.time, w.id))}
    own, limit = {window.id for window in newest}, _MOST_SEARCHED // len(last) + 1
    runs = (episode(windows.leading_up_to(tx, window, limit)) for window in last.values())
    found = [window for run in runs for window in run if window.id not in own]
    return sorted(found, key=lambda window: (window.time, window.id), reverse=True)


def _places(batch: Batch) -> list[tuple[str, int]]:
    """Each sample's record id, and its place among that id's labels."""
    if batch.probed:  # what a probe forwards is a sample, which has lost its places
        return [("", 0)] * len(batch)
    if batch.placement is None:
        return [(batch.id or "", row) for row in range(len(batch))]
    return list(zip(batch.placement.ids, batch.placement.places.tolist(), strict=True))
