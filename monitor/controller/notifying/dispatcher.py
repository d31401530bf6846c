"""Delivering the outbox, at least once. Each destination has its own dispatcher and thread."""

import time
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any

import structlog

from monitor.config.notifiers import NotifierSettings
from monitor.controller.notifying.groups import Grouper
from monitor.controller.notifying.messages import alert_message, steps_after
from monitor.domain.alerts import AlertState, is_covered
from monitor.domain.errors import Unavailable
from monitor.domain.messages import Message
from monitor.domain.time import Backoff, backoff
from monitor.runtime.clock import Clock
from monitor.runtime.lease import Leadership
from monitor.runtime.ports import Receiver
from monitor.runtime.stream import Stream
from monitor.store import alerts, outbox
from monitor.telemetry.metrics import Metrics

_ROUND = 50
_ROUND_SECONDS = 0.5
_LONGEST_WAIT = timedelta(minutes=5)  # of a message
_LONGEST_REST = timedelta(seconds=30)  # of its destination

log = structlog.get_logger()


class Dispatcher:
    def __init__(
        self,
        destination: str,
        send: Callable[[Any], None],
        metrics: Metrics,
        clock: Clock,
        grouper: Grouper | None = None,
    ) -> None:
        self.destination = destination
        self._send, self._metrics, self._clock = send, metrics, clock
        self._grouper = grouper
        self._backoff, self._has_run = Backoff(_LONGEST_REST), False

    def run(self, leadership: Leadership) -> None:
        """Deliver all that is due, and stop at the first failure."""
        if not self._has_run:
            # After a restart or a reload, what failed before may well work.
            with leadership.write() as tx:
                outbox.make_due(tx, self.destination, self._clock())
            self._has_run = True
        while not self._backoff.left(self._clock().timestamp()):
            if self._grouper:
                self._grouper.run(leadership, self._clock())
            with leadership.database.read() as tx:
                due = outbox.due(tx, self.destination, self._clock(), _ROUND)
            due = [each for each in due if not (self._grouper and self._grouper.is_early(each))]
            if not due or not self._deliver(leadership, due):
                return

    def _deliver(self, leadership: Leadership, due: Iterable[outbox.Queued]) -> bool:
        """Send for a moment, then note what went. A crash in between sends those again."""
        leadership.confirm()
        sent, deadline = [], time.monotonic() + _ROUND_SECONDS
        try:
            for delivery in due:
                if not self._send_one(leadership, delivery):
                    return False
                sent.append(delivery)
                if time.monotonic() > deadline:
                    break
            return True
        finally:
            if sent:
                with leadership.write() as tx:
                    outbox.remove(tx, (delivery.id for delivery in sent))

    def _send_one(self, leadership: Leadership, delivery: outbox.Queued) -> bool:
        try:
            with self._metrics.stage.labels(delivery.payload.stream, "deliver").time():
                self._send(delivery.payload)
        except Unavailable as error:
            self._postpone(leadership, delivery, error)
            return False
        self._backoff.succeed()
        self._metrics.deliveries.labels(self.destination, "delivered").inc()
        return True

    def _postpone(
        self, leadership: Leadership, delivery: outbox.Queued, error: Unavailable
    ) -> None:
        """The message waits by its own failures, and the destination by its failures in a row."""
        now, asked = self._clock(), error.retry_after or timedelta(0)
        self._backoff.fail(now.timestamp(), asked)
        self._metrics.deliveries.labels(self.destination, "failed").inc()
        log.warning(
            "delivery failed", to=self.destination, tries=delivery.attempts + 1, error=str(error)
        )
        with leadership.write() as tx:
            until = now + max(asked, backoff(delivery.attempts, _LONGEST_WAIT))
            outbox.postpone(tx, delivery, until, str(error))


def remind(
    leadership: Leadership,
    receiver: Receiver,
    settings: NotifierSettings,
    streams: Iterable[Stream],
    now: datetime,
) -> None:
    firing: list[Message] = []
    with leadership.database.read() as tx:
        for stream in streams:
            silences = alerts.silences(tx, stream.name, now)
            told = alerts.unresolved(tx, stream.name, state=AlertState.FIRING, notified=True)
            audible = (each for each in told if not is_covered(silences, each.rule, each.segment))
            steps = steps_after(tx, stream, told, now)
            firing += (alert_message(stream, a, steps.get(a.segment), now) for a in audible)
    receiver.remind([message for message in firing if settings.wants(message)])
