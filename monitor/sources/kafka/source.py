"""A Kafka topic as a source. The group shares out partitions; the caller knows the positions."""

import math
import time
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing, suppress
from typing import Any

import structlog
from kafka import ConsumerRebalanceListener, OffsetAndMetadata
from kafka.errors import KafkaError, LogTruncationError, OffsetOutOfRangeError

from monitor.config.stream.sources import KafkaSourceSettings
from monitor.domain.errors import ConfigError, Unavailable
from monitor.domain.records import Cursor, Fetched, Gap, Record, SourceId
from monitor.outbound.kafka.client import explain
from monitor.outbound.kafka.topics import ANSWER_TIMEOUT_MS
from monitor.sources.kafka.consumer import POLL_RECORDS, Consumer, is_same_topic
from monitor.sources.kafka.member_id import Seat
from monitor.sources.portion import Portion
from monitor.sources.quiet import Quiet

CHECK_EVERY_S = 1.0
JOIN_WAIT_S = 2.0
COORDINATOR_WAIT_S = 30
FETCH_TIMEOUT_MS = 120_000  # the largest record, on a slow link

log = structlog.get_logger()


class KafkaSource:
    """After any failure it connects afresh, and every partition is revoked and assigned anew."""

    def __init__(self, stream: str, settings: KafkaSourceSettings, max_size: int) -> None:
        self._settings = settings
        self._group = settings.group or f"drift-monitor.{stream}"
        self._max_size = max_size
        self._member: _Member | None = None
        self._ends_at_start: dict[tuple[str, str], dict[int, int]] = {}  # by place and mark
        self._announced: frozenset[int] = frozenset()
        self._topic: SourceId | None = None  # that of the last assignment

    def poll(self, timeout: float) -> Fetched:
        if self._member and self._member.outdated:
            # A leader that took its seat back does not rebalance when partitions are added.
            self._disconnect(leave_group=True)
        try:
            if self._member is None:
                self._member = _Member(
                    self._settings, self._group, self._max_size, self._ends_at_start
                )
            fetched = self._member.poll(timeout, self._announced)
        except (ConfigError, Unavailable) as error:
            # Topics are created and passwords are mended while we wait.
            self._disconnect(leave_group=False)
            raise Unavailable(str(error)) from None
        except KafkaError as error:
            self._disconnect(leave_group=False)
            raise Unavailable(str(explain(error, self._settings))) from None
        self._topic = fetched.source or self._topic
        self._announced = self._announced - fetched.revoked | fetched.assigned
        return fetched

    def recognises(self, known: SourceId) -> bool:
        return self._topic is not None and is_same_topic(self._topic, known)

    def seek(self, partition: int, cursor: Cursor) -> None:
        if self._member:
            self._member.seek(partition, cursor.offset)

    def postpone(self, record: Record) -> None:
        """A Kafka record is always settled."""

    def commit(self, offsets: Mapping[int, int]) -> None:
        if self._member:
            self._member.commit(offsets)

    def close(self) -> None:
        self._disconnect(leave_group=True)

    def _disconnect(self, *, leave_group: bool) -> None:
        member, self._member = self._member, None
        if member:
            with suppress(KafkaError):
                member.close(leave_group=leave_group)


class _Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's own thread, while the caller is inside `poll`."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self.joining = True
        self.assignments: deque[frozenset[int]] = deque([frozenset()], maxlen=1)

    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        self.joining = True
        self.assignments.append(frozenset())

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        self._client.pause(*assigned)
        for key in assigned:
            self._client.seek(key, 0)  # without a position, even a paused partition is an error
        self.assignments.append(frozenset(key.partition for key in assigned))
        self.joining = False


class _Member:
    """One connection to the group."""

    def __init__(
        self,
        settings: KafkaSourceSettings,
        group: str,
        max_size: int,
        ends_at_start: dict[tuple[str, str], dict[int, int]],
    ) -> None:
        self._settings = settings
        self._owned: frozenset[int] = frozenset()
        self._sought: dict[int, int | None] = {}  # not yet applied
        self._next: dict[int, int] = {}  # of the partitions being read, as the caller knows it
        self._ends: dict[int, int] = {}
        self._checked_at = -math.inf
        self._quiet, self._portion = Quiet(), Portion(POLL_RECORDS)
        self._waited_s = 0.0  # inside polls, for a join or for records that are due
        self.outdated = False  # whether the topic has gained partitions, or been recreated

        session_ms = int(1000 * settings.session_timeout.total_seconds())
        with ExitStack() as opened:
            # A broker answers in order, so questions would wait behind a large fetch.
            self._scout = opened.enter_context(closing(Consumer(settings, max_size)))
            topic = self._topic = self._scout.identify()
            self._ends_at_start = ends_at_start.setdefault((topic.place, topic.mark), {})
            if not self._ends_at_start:
                self._ends_at_start.update(self._scout.ends(list(range(topic.partitions))))
            # Taking a seat back causes no rebalance, so it must be one for the same partitions.
            seat = opened.enter_context(
                closing(Seat(f"{group} {settings.topic} {topic.partitions}"))
            )
            self._consumer = Consumer(
                settings,
                max_size,
                request_timeout_ms=FETCH_TIMEOUT_MS,
                group_id=group,
                group_instance_id=seat.name,
                session_timeout_ms=session_ms,
                heartbeat_interval_ms=min(session_ms // 4, 1000),
                max_poll_interval_ms=int(1000 * settings.poll_timeout.total_seconds()),
            )
            opened.callback(self._consumer.close)
            self._client = self._consumer.client
            self._listener = _Listener(self._client)
            self._client.subscribe([settings.topic], listener=self._listener)
            # A leader that has not yet heard of the partitions would share out none.
            self._consumer.identify()
            self._opened = opened.pop_all()

    def poll(self, timeout: float, announced: frozenset[int]) -> Fetched:
        self._portion.note_done()
        began, checked = time.monotonic(), self._check()
        if self.outdated:
            return Fetched(revoked=announced)
        gaps, started = self._apply_seeks()
        # A move is stored before any record that follows it is read.
        records = [] if gaps or started else self._fetch(self._quiet.stretch(timeout))
        if records or self._listener.assignments:
            self._quiet.interrupt()
        self._consumer.set_pace(is_quiet=self._quiet.has_begun)
        # The client would go on at the same offsets in a topic that was recreated meanwhile.
        if records and self._is_outdated():
            return Fetched(revoked=announced)
        if self._listener.assignments:
            self._owned = self._listener.assignments.pop()
            self._sought, self._next, self._ends = {}, {}, {}
            return Fetched(revoked=announced, assigned=self._owned, source=self._topic)
        started |= self._advance(records)
        self._limit_waiting(bool(records or started), time.monotonic() - began)
        self._portion.hand_over(len(records))
        lags = {p: max(self._ends[p] - offset, 0) for p, offset in self._next.items()}
        return Fetched(
            records,
            gaps=gaps,
            started=started,
            lag={partition: lag for partition, lag in lags.items() if lag or checked},
            drained=not self._listener.joining and all(map(self._is_drained, self._owned)),
        )

    def seek(self, partition: int, offset: int | None) -> None:
        if partition in self._owned:
            self._sought[partition] = offset
            self._next.pop(partition, None)

    def commit(self, offsets: Mapping[int, int]) -> None:
        owned = {
            self._consumer.key(partition): OffsetAndMetadata(offset)
            for partition, offset in offsets.items()
            if partition in self._owned
        }
        if owned:
            with suppress(KafkaError):
                self._client.commit_async(owned)

    def close(self, *, leave_group: bool) -> None:
        with self._opened:
            self._consumer.close(leave_group=leave_group)

    def _check(self) -> bool:
        """Ask where the partitions end. A poll alone cannot tell a dead broker from a quiet one."""
        pause = CHECK_EVERY_S * (8 if self._quiet.has_begun else 1)
        if time.monotonic() < self._checked_at + pause and not self._sought:
            return False
        if self._is_outdated():
            return False
        self._ends = self._scout.ends(sorted(self._owned) or [0])
        self._checked_at = time.monotonic()
        for partition in [p for p, offset in self._next.items() if offset > self._ends[p]]:
            self.seek(partition, self._next[partition])
        return True

    def _is_outdated(self) -> bool:
        now, joined = self._scout.identify(), self._topic
        self.outdated = now.partitions > joined.partitions or not is_same_topic(now, joined)
        return self.outdated

    def _limit_waiting(self, has_moved: bool, seconds: float) -> None:
        """The client retries a join or a fetch for ever, while the cluster seems well."""
        group = f"the Kafka group {self._client.config['group_id']}"
        limit, problem = 0.0, None
        if not self._consumer.has_coordinator():
            limit, problem = COORDINATOR_WAIT_S, f"{group} has no coordinator that answers"
        elif self._listener.joining:  # the group waits this long for its slowest member
            limit = self._settings.poll_timeout.total_seconds() + COORDINATOR_WAIT_S
            problem = f"the rebalance of {group} does not end"
        elif any(offset < self._ends[partition] for partition, offset in self._next.items()):
            limit = FETCH_TIMEOUT_MS / 1000
            problem = f"Kafka has unread records in {self._settings.topic}, but delivers none"
        self._waited_s = self._waited_s + seconds if problem and not has_moved else 0
        if problem and self._waited_s > limit:
            raise Unavailable(problem)

    def _apply_seeks(self) -> tuple[list[Gap], dict[int, Cursor]]:
        gaps, started = [], {}
        beginnings = self._scout.beginnings(list(self._sought)) if self._sought else {}
        for partition, beginning in beginnings.items():
            offset = self._sought.pop(partition)
            if offset is None and self._settings.start == "latest":
                offset = max(self._ends_at_start.get(partition, 0), beginning)
                started[partition] = Cursor(offset)
            elif offset is None:
                offset = beginning
            elif offset < beginning:
                gaps.append(Gap(partition, offset, beginning))
                offset = beginning
            elif offset > self._ends[partition]:
                offset = self._after_shrinking(partition, offset, beginning)
                started[partition] = Cursor(offset)
            self._next[partition] = offset
            self._client.seek(self._consumer.key(partition), offset)
            self._client.resume(self._consumer.key(partition))
        return gaps, started

    def _after_shrinking(self, partition: int, stored: int, beginning: int) -> int:
        """Where to go on when a partition ends before the stored position.

        A recreated topic gets here only if its predecessor's id was not known.
        Deleting a topic deletes its groups' offsets. If ours is still there, the partition lost
        only its tail, and reading from the beginning would count everything twice.
        """
        committed = self._client.committed(self._consumer.key(partition), False, ANSWER_TIMEOUT_MS)
        truncated = committed is not None and committed > self._ends[partition]
        offset = self._ends[partition] if truncated else beginning
        log.warning(
            "the partition was truncated" if truncated else "the topic was recreated",
            topic=self._settings.topic,
            partition=partition,
            stored_offset=stored,
            offset=offset,
        )
        return offset

    def _fetch(self, timeout: float) -> list[Record]:
        most = self._portion.size
        try:
            records = [] if self._listener.joining else self._consumer.fetch(timeout, most)
            # The client throws away a join that ends between two polls, and starts another.
            deadline = time.monotonic() + JOIN_WAIT_S
            while self._listener.joining and time.monotonic() < deadline:
                self._consumer.go_on_joining(0.1)
        except (OffsetOutOfRangeError, LogTruncationError):
            for partition, offset in list(self._next.items()):
                self.seek(partition, offset)
            return []
        return records

    def _advance(self, records: list[Record]) -> dict[int, Cursor]:
        """Report moves past transaction markers, which retention would later make look a gap."""
        delivered = {record.position.partition: record.position.offset + 1 for record in records}
        moved = {
            partition: position
            for partition, offset in self._next.items()
            if partition not in delivered
            and (position := self._consumer.position(partition)) > offset
        }
        self._next |= delivered | moved
        return {partition: Cursor(offset) for partition, offset in moved.items()}

    def _is_drained(self, partition: int) -> bool:
        if partition not in self._next:
            return False
        end = min(self._ends_at_start.get(partition, 0), self._ends[partition])
        return self._next[partition] >= end
