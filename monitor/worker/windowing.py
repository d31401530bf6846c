"""Adding decoded records to a partition's windows. A record counts whole or not at all."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from monitor.domain.assignment import Assignment
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.moments import Floats, Tally
from monitor.domain.progress import Progress
from monitor.domain.records import (
    ALWAYS_TAKEN,
    Batch,
    Gap,
    Placement,
    Probed,
    Record,
    Rejection,
    Span,
)
from monitor.domain.windows import OpenWindow, Origin, Prediction, Window
from monitor.drift.windows import Windower
from monitor.runtime.stream import Stream
from monitor.scoring.scorer import Piece, Scorer, plain_scores
from monitor.worker.admission import request_digest
from monitor.worker.decoding import Decoded
from monitor.worker.models import ModelsInUse

MAX_PASSES = 1024
"""The forward passes that one record may take, for each 64 MiB of `records.max_size`."""

_MAX_DETAIL = 500


@dataclass
class Partition:
    """A worker's copy of a partition, ahead of the database by `progress`."""

    revision: int
    windower: Windower
    progress: Progress = field(default_factory=Progress)


class WindowFiller:
    def __init__(self, stream: Stream, models: ModelsInUse, beat: Callable[[], None]) -> None:
        self.stream, self.models, self._beat = stream, models, beat

    def take(
        self, partition: Partition, group: Sequence[Decoded], counted: Collection[str]
    ) -> None:
        """Count the records in order. `counted` are the digests of requests to pass over."""
        scratch = Partition(partition.revision, partition.windower.copy())
        try:
            self._attempt(scratch, list(_without_repeats(group, counted)))
        except BadRecord as error:
            # A forward pass does not say which record it refused, so they go one by one.
            culprits = [Decoded(group[0].record, error=error)] if len(group) == 1 else group
            for decoded in culprits:
                self.take(partition, [decoded], {*counted, *partition.progress.requests})
        else:
            partition.windower = scratch.windower
            partition.progress.extend(scratch.progress)

    def close_aged(self, partition: Partition, now: datetime) -> None:
        self._finish(partition, partition.windower.close_aged(now))

    def close_outdated(self, partition: Partition) -> None:
        self._finish(partition, partition.windower.close_outdated(self._origin))

    def close_all(self, partition: Partition) -> None:
        self._finish(partition, partition.windower.close())

    def close_swapped(self, partition: Partition, after: Assignment) -> None:
        """Close the windows of segments that get another model, while their baseline is at hand."""

        def is_swapped(window: OpenWindow) -> bool:
            return not after.is_current(window.segment, window.origin.generation)

        self._finish(partition, partition.windower.close(is_swapped))

    def _attempt(self, partition: Partition, group: Sequence[Decoded]) -> None:
        batches = [d.batch for d in group if d.batch is not None and not d.batch.probed]
        pieces = {}
        for scorer, theirs in self.models.share_out(batches).items():
            for each in theirs:
                self._check_work(scorer, each)
            pieces[scorer] = scorer.observe(theirs)
        for decoded in group:
            record, batch = decoded.record, decoded.batch
            self.close_aged(partition, record.time)
            if batch is not None and batch.probed:
                self._add_probed(partition, record, batch, batch.probed)
            elif batch is not None:
                self._add_inputs(partition, record, batch, pieces)
            note_read(partition.progress, decoded)

    def _check_work(self, scorer: Scorer, batch: Batch) -> None:
        """Preprocessing may make a large image of each tiny one."""
        if len(batch) <= ALWAYS_TAKEN:
            return
        passes = MAX_PASSES * max(self.stream.settings.records.max_size >> 26, 1)
        most = max(passes * scorer.model.batch_size(batch), ALWAYS_TAKEN)
        if len(batch) > most:
            raise BadRecord(
                Cause.OVERSIZED,
                f"{len(batch):,} samples like these would hold up the stream; send at most "
                f"{most:,} in a record, or raise records.max_size",
            )

    def _add_probed(
        self, partition: Partition, record: Record, batch: Batch, probed: Probed
    ) -> None:
        tally, log_probs = self.models.scorer(batch.segment).adopt(probed, batch.segment)
        window = self._add(partition, record, batch, 0, tally)
        if probed.ids:  # the record's own id is only its file's name or its offset
            ids, places = zip(*(each or (None, 0) for each in probed.ids), strict=True)
            segments = np.full(len(ids), batch.segment, object)
            placement = Placement(segments, np.array(ids, object), np.array(places))
            named = replace(batch, placement=placement)
            self._keep_predictions(partition.progress, named, 0, window, log_probs)

    def _add_inputs(
        self,
        partition: Partition,
        record: Record,
        batch: Batch,
        pieces: Mapping[Scorer, Iterator[Piece]],
    ) -> None:
        start, rest = 0, None
        for run in batch.runs():
            first, stop, scorer = start, start + len(run), self.models.scorer(run.segment)
            while start < stop:
                if not rest:
                    rest = next(pieces[scorer]).measurement
                    self._beat()
                room = min(partition.windower.room(run.segment), stop - start)
                rows, rest = rest[:room], rest[room:]
                tally = scorer.tally(rows, run.segment)
                window = self._add(partition, record, run, start, tally)
                self._keep_predictions(
                    partition.progress, run, start - first, window, rows.log_probs
                )
                start += len(rows)

    def _add(
        self, partition: Partition, record: Record, batch: Batch, start: int, tally: Tally
    ) -> OpenWindow:
        segment, span = batch.segment, Span(record.position, start, start + tally.samples)
        window, full = partition.windower.add(
            segment, self._origin(segment), span, record.time, tally
        )
        partition.progress.samples += tally.samples
        partition.progress.touched.add(segment)
        self._finish(partition, [window] if full else [])
        return window

    def _keep_predictions(
        self,
        progress: Progress,
        batch: Batch,
        start: int,
        window: OpenWindow,
        log_probs: Floats | None,
    ) -> None:
        awaits_labels = self.stream.settings.labels and batch.labels is None
        if awaits_labels and log_probs is not None:
            compact = log_probs.astype(np.float32)
            progress.predictions += _predictions(batch, start, window.key, compact)

    def _origin(self, segment: str) -> Origin:
        scorer, generation = self.models.scorer(segment), self.models.generation(segment)
        model, fingerprint = scorer.model, scorer.tally_fingerprint(segment)
        return Origin(model.name, model.version, generation, scorer.metric, fingerprint)

    def _finish(self, partition: Partition, closed: Iterable[OpenWindow]) -> None:
        for window in closed:
            partition.progress.windows.append(self._scored(window))
            partition.progress.touched.add(window.segment)

    def _scored(self, window: OpenWindow) -> Window:
        tally, segment = window.tally, window.segment
        scorer, signature = self.models.scorer(segment), None
        if window.origin.fingerprint == scorer.tally_fingerprint(segment):
            scores = scorer.assess(tally, segment)
            if self.stream.settings.swap.per_segment:
                signature = scorer.signature(tally, segment)
        else:
            scores = plain_scores(tally, window.origin.metric)
        undersized = tally.samples < self.stream.settings.window.policy.min_samples
        return Window(
            stream=self.stream.name,
            segment=segment,
            origin=window.origin,
            key=window.key,
            began=window.began,
            time=window.time,
            samples=tally.samples,
            scores=scores,
            first=window.first.position,
            spans=window.spans,
            tally=tally if undersized else None,
            signature=signature,
        )


def _predictions(
    batch: Batch, start: int, window_key: str, log_probs: NDArray[np.float32]
) -> Iterator[Prediction]:
    """For the samples from `start` on, under the places that their labels will have."""
    if batch.placement is None:
        if batch.id:
            yield Prediction(batch.id, start, window_key, log_probs)
        return
    own = batch.placement[start : start + len(log_probs)]
    breaks = (np.diff(own.places) != 1) | (own.ids[1:] != own.ids[:-1])
    for first, stop in pairwise([0, *(np.flatnonzero(breaks) + 1), len(log_probs)]):
        if id := own.ids[first]:
            yield Prediction(id, int(own.places[first]), window_key, log_probs[first:stop])
    if batch.id and own.rows and not start:
        # Rows that were left out have labels too. An empty prediction marks where those end.
        yield Prediction(batch.id, own.rows, window_key, log_probs[:0])


def _without_repeats(group: Iterable[Decoded], counted: Collection[str]) -> Iterator[Decoded]:
    seen = set(counted)
    for decoded in group:
        if decoded.batch is not None and decoded.batch.repeat_key:
            digest = request_digest(decoded.batch.repeat_key)
            decoded = replace(decoded, batch=None) if digest in seen else decoded
            seen.add(digest)
        yield decoded


def note_read(progress: Progress, decoded: Decoded) -> None:
    record, position = decoded.record, decoded.record.position
    progress.records += 1
    progress.offset = position.offset + 1
    if position.file:
        progress.files.append(position.file)
    if decoded.batch is not None:
        progress.arrived.update(decoded.batch.segments)
        if (bad := decoded.batch.bad_rows) and bad.first:
            cause, detail = bad.first.cause, str(bad)[:_MAX_DETAIL]
            progress.rejections.append(Rejection(position, record.time, cause, detail, bad.count))
    if error := decoded.error:
        detail = str(error)[:_MAX_DETAIL]
        progress.rejections.append(Rejection(position, record.time, error.cause, detail))
    elif decoded.sampled_out:
        progress.add_gap(Gap(position.partition, position.offset, position.offset + 1, 1))
    elif decoded.batch is not None and decoded.batch.repeat_key:
        progress.requests.add(request_digest(decoded.batch.repeat_key))
