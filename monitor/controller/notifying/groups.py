"""Turning a notifier's waiting alert messages into the ones that are sent."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cache, partial
from typing import NamedTuple

from monitor.alerts.grouping import NO_BURST, Burst, grouped, next_in_line
from monitor.domain.messages import Event, Message
from monitor.runtime.lease import Leadership
from monitor.store import alerts, outbox, streams
from monitor.store.database import Transaction

DIAGNOSIS_WAIT = timedelta(seconds=15)
"""The longest that a firing alert's message waits to be given its diagnosis."""

_StreamAndRule = tuple[str, str | None]


class _Turn(NamedTuple):
    key: _StreamAndRule
    ready: dict[int, Message]  # by their rows in the outbox
    burst: Burst  # once they are sent


class Grouper:
    """A group is stored before it is first sent, so every retry has the same id and content."""

    def __init__(self, destination: str, interval: timedelta) -> None:
        self._destination, self._interval = destination, interval
        self._bursts: dict[_StreamAndRule, Burst] = {}
        self._first_awaiting: dict[str, int] = {}  # by stream, the row that waits for a diagnosis

    def is_early(self, delivery: outbox.Queued) -> bool:
        """Whether it tells of a swap before the alert that led to it has been told."""
        message, first = delivery.payload, self._first_awaiting.get(delivery.payload.stream)
        is_of_swap = isinstance(message, Message) and "swap_id" in message.details
        return is_of_swap and first is not None and delivery.id > first

    def run(self, leadership: Leadership, now: datetime) -> None:
        self._first_awaiting = {}
        with leadership.database.read() as tx:
            names = {turn.key[0] for turn in self._turns(tx, now)}
        for name in names:
            with leadership.write() as tx:
                streams.lock(tx, name)  # a silence may hold messages at any moment
                turns = list(self._turns(tx, now, stream=name))
                for turn in turns:
                    self._seal(tx, turn.ready, now)
            self._bursts |= {turn.key: turn.burst for turn in turns}

    def _turns(self, tx: Transaction, now: datetime, **only: str) -> Iterator[_Turn]:
        """One for each rule that has messages to send, and whose wait is over."""
        if not outbox.has_unsealed(tx, self._destination):
            return
        waiting: dict[_StreamAndRule, dict[int, Message]] = defaultdict(dict)
        under_way: dict[_StreamAndRule, list[Message]] = defaultdict(list)
        undiagnosed = cache(partial(alerts.undiagnosed_ids, tx))
        for row, message in outbox.messages(tx, destination=self._destination, held=False, **only):
            may_wait = not row.sealed and message.event is Event.ALERT_FIRING
            may_wait = may_wait and abs(now - message.time) < DIAGNOSIS_WAIT
            awaits = may_wait and not undiagnosed(message.stream).isdisjoint(message.alerts)
            if awaits:
                self._first_awaiting.setdefault(message.stream, row.id)
            if row.sealed or awaits:
                under_way[message.stream, message.rule].append(message)
            else:
                waiting[message.stream, message.rule][row.id] = message
        for key, messages in waiting.items():
            ready, burst = next_in_line(messages, under_way[key]), self._bursts.get(key, NO_BURST)
            if ready and not burst.holds_back(ready, self._interval, now):
                yield _Turn(key, ready, burst.after(ready, max(messages), self._interval, now))

    def _seal(self, tx: Transaction, ready: dict[int, Message], now: datetime) -> None:
        """A group takes its first message's row, and so keeps its place before later swaps."""
        groups = grouped(ready) if self._interval else ready
        outbox.remove(tx, ready.keys() - groups.keys())
        outbox.seal(tx, groups, now)
