"""The partitions that a worker owns, and keeping the database in step with them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

import structlog

from monitor.domain.progress import Progress
from monitor.domain.records import Cursor, Fetched, SourceId
from monitor.drift.windows import Windower, WindowPolicy
from monitor.health.judgement import LAG_REPORTS
from monitor.runtime.identity import from_source, number_among
from monitor.runtime.ports import Source
from monitor.store import partitions, sources
from monitor.store.database import Database
from monitor.telemetry.metrics import Metrics
from monitor.worker.windowing import Partition

log = structlog.get_logger()


class OwnedPartitions:
    def __init__(self, database: Database, stream: str, source: Source, metrics: Metrics) -> None:
        self._database, self._stream, self._metrics = database, stream, metrics
        self.source = source
        self.claimed: dict[int, Partition] = {}
        self._owned: set[int] = set()
        self._reported: dict[int, tuple[int, datetime]] = {}
        self._source_id: SourceId | None = None
        self._source_number = 0

    def poll(self, timeout: float, policy: WindowPolicy) -> Fetched | None:
        """Poll the source. None if that led to claims, whose seeks make it deliver afresh."""
        fetched = self.source.poll(timeout)
        self._source_id = fetched.source or self._source_id
        self._owned = (self._owned - fetched.revoked) | fetched.assigned
        for number in fetched.revoked | fetched.assigned:
            self.claimed.pop(number, None)
        unclaimed = self._owned - self.claimed.keys()
        if unclaimed and (fetched.records or fetched.started or fetched.gaps):
            unclaimed = self._owned
        for number in sorted(unclaimed):
            self._claim(number, policy)
        if unclaimed:
            return None
        self._note_moves(fetched)
        records = [from_source(record, self._source_number) for record in fetched.records]
        return replace(fetched, records=records)

    def note_lag(self, lag: Mapping[int, int], now: datetime) -> None:
        for number in lag.keys() & self.claimed.keys():
            last, at = self._reported.get(number, (None, now))
            if lag[number] != last or now - at > LAG_REPORTS:
                self.claimed[number].progress.lag = lag[number]
                self._reported[number] = (lag[number], now)

    def note_lag_before_scoring(self, fetched: Fetched, now: datetime) -> None:
        """Records in hand may take minutes to score, and are lag until then."""
        lag = Counter(record.position.partition for record in fetched.records)
        lag.update(fetched.lag)
        self.note_lag(lag, now)

    def unsaved_requests(self) -> set[str]:
        return set().union(*(each.progress.requests for each in self.claimed.values()))

    def save(self, now: datetime) -> None:
        changed = {n: each for n, each in sorted(self.claimed.items()) if each.progress}
        if not changed:
            return
        with self._metrics.stage.labels(self._stream, "store").time(), self._database.write() as tx:
            for number, each in changed.items():
                each.revision = partitions.save(
                    tx, self._stream, number, each.revision, each.progress, each.windower.open, now
                )
        # The stored position is the truth, so a crash before this line only delays lag tools.
        offsets = {number: each.progress.offset for number, each in changed.items()}
        self.source.commit({n: offset for n, offset in offsets.items() if offset is not None})
        for each in changed.values():
            self._report(each.progress)
            each.progress = Progress()

    def forget_unsaved(self) -> None:
        """After any failure, the next poll starts again from what the database holds."""
        self.claimed.clear()
        self._reported.clear()

    def _claim(self, number: int, policy: WindowPolicy) -> None:
        with self._database.read() as tx:
            known = sources.known(tx, self._stream)
        source, recognised = self._source_id, number_among(known, self.source.recognises)
        with self._database.write() as tx:
            if source:
                self._source_number = sources.enter(tx, self._stream, source, recognised)
            claim = partitions.claim(tx, self._stream, number)
        if source and (before := next(iter(known), self._source_number)) != self._source_number:
            places = {"was": known[before].place, "now": source.place}
            log.warning("the source was changed or recreated", stream=self._stream, **places)
        # Whatever a recreated topic holds is new, so `start: latest` must not pass over it.
        others = {each.place for n, each in known.items() if n != self._source_number}
        is_recreated = source and source.place in others and claim.cursor.offset is None
        self.source.seek(number, Cursor(0) if is_recreated else claim.cursor)
        self.claimed[number] = Partition(claim.revision, Windower(policy, claim.windows))
        log.debug("partition claimed", stream=self._stream, partition=number)

    def _note_moves(self, fetched: Fetched) -> None:
        for number, cursor in fetched.started.items():
            self.claimed[number].progress.extend(Progress(cursor.offset, files=list(cursor.files)))
        for gap in fetched.gaps:
            self.claimed[gap.partition].progress.extend(Progress(gap.stop, gaps=[gap]))
        if fetched.forgotten:
            self.claimed[0].progress.forgotten += fetched.forgotten
        if fetched.source and 0 in self.claimed:
            self.claimed[0].progress.source = fetched.source

    def _report(self, progress: Progress) -> None:
        stream, metrics = self._stream, self._metrics
        metrics.samples.labels(stream).inc(progress.samples)
        metrics.windows.labels(stream).inc(len(progress.windows))
        for rejection in progress.rejections:
            if rejection.rows:
                metrics.rejected_rows.labels(stream).inc(rejection.rows)
            else:
                metrics.rejections.labels(stream, rejection.cause).inc()
        if progress.rejections:
            last = progress.rejections[-1]
            facts = {"count": len(progress.rejections), "at": str(last.position)}
            log.warning("records rejected", stream=stream, **facts, detail=last.detail)
        for gap in progress.gaps:
            reason = "sampling" if gap.sampled_out else "retention"
            metrics.unscored.labels(stream, reason).inc(gap.sampled_out or gap.stop - gap.start)
            log.warning("records not scored", stream=stream, reason=reason, **vars(gap))
