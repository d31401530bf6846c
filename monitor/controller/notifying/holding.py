"""Keeping queued messages back while their rule is silenced, and letting them go afterwards.

A resolution is held and never dropped, because a pager that heard of the firing waits for it.
"""

from datetime import datetime
from functools import cached_property

from monitor.domain.alerts import Alert, AlertState, is_covered
from monitor.domain.messages import Event, Message
from monitor.domain.records import NO_SEGMENT
from monitor.domain.swaps import Phase
from monitor.store import alerts, outbox, swaps
from monitor.store.database import Transaction

# The other swap events report a change of what serves, which no silence hides.
_ADVICE = (Event.SWAP_KEPT, Event.SWAP_RECOMMENDED, Event.SWAP_PENDING)


class Holding:
    """The caller holds the stream's lock."""

    def __init__(self, tx: Transaction, stream: str, now: datetime) -> None:
        self._tx, self._stream, self._now = tx, stream, now
        self._silences = alerts.silences(tx, stream, now)

    def is_silenced(self, message: Message) -> bool:
        """A message about several segments is silenced only if all of them are."""
        if message.rule is None or not self._silences:
            return False
        segments = list(message.alerts.values())
        if message.event in _ADVICE:
            causes = (alert for alert in self._firing.values() if alert.rule == message.rule)
            segments = [alert.segment for alert in causes] or [NO_SEGMENT]
        return bool(segments) and all(is_covered(self._silences, message.rule, s) for s in segments)

    def review(self) -> None:
        """Bring the outbox in line with the silences, and drop held news that is out of date."""
        only = {} if self._silences else {"held": True}
        hold: list[int] = []
        release: list[int] = []
        drop: list[int] = []
        for delivery, message in outbox.messages(self._tx, stream=self._stream, **only):
            is_silenced = self.is_silenced(message)
            if delivery.held and self._is_outdated(message):
                drop.append(delivery.id)
            elif is_silenced != delivery.held:
                (hold if is_silenced else release).append(delivery.id)
        outbox.remove(self._tx, drop)
        outbox.update(self._tx, hold, held=True, error=None)
        outbox.update(self._tx, release, held=False, time=self._now, due=self._now)

    @cached_property
    def _firing(self) -> dict[int, Alert]:
        found = alerts.unresolved(self._tx, self._stream, state=AlertState.FIRING)
        return {alert.id: alert for alert in found}

    def _is_outdated(self, message: Message) -> bool:
        if message.event in _ADVICE:
            swap = swaps.find(self._tx, message.details["swap_id"])
            return swap is None or swap.phase not in (Phase.HELD, Phase.APPROVAL)
        return message.event is Event.ALERT_FIRING and self._firing.keys().isdisjoint(
            message.alerts
        )
