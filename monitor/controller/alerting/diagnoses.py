"""The controller's job of diagnosing the alerts that have just fired.

Their messages are in the outbox already. Each waits a little to be reworded, and goes as it is if
this job is slow, fails or has used up its time.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any

import structlog

from monitor.controller.notifying.messages import alert_message
from monitor.domain.alerts import Alert, AlertState
from monitor.domain.errors import Fenced
from monitor.domain.messages import Event
from monitor.incidents.alerts import diagnose_alert
from monitor.runtime.lease import Leadership
from monitor.runtime.stream import Stream
from monitor.store import alerts, outbox, streams

SHARE = 0.03
"""Of the time that passes, diagnosis may take this much, once it has spent its savings."""

SAVINGS = 60.0  # seconds
_ROUND = 5.0  # seconds, after which no further alert is begun
_PASS = timedelta(seconds=3)  # for one forward pass, which decides how many samples are read
_FIRST_FEW = 3  # these are told one by one, and a wider shift as a group
_MOST = 64

log = structlog.get_logger()


class Diagnoses:
    """One stream's."""

    def __init__(self, stream: Stream, seconds: Callable[[], float] = time.monotonic) -> None:
        self._stream, self._seconds = stream, seconds
        self._credit, self._credited_at = SAVINGS, seconds()

    def run(self, leadership: Leadership) -> bool:
        """Settle every alert that waits, together, so that a group stays one."""
        with leadership.database.read() as tx:
            if not (due := alerts.undiagnosed_ids(tx, self._stream.name)):
                return False
            first = alerts.undiagnosed(tx, self._stream.name, min(len(due), _MOST))
        if len(first) > 2 * _FIRST_FEW:  # time may run out, and what still fires matters most
            first.sort(key=lambda alert: alert.state is AlertState.RESOLVED)
        started = self._seconds()
        credit = min(self._credit + SHARE * (started - self._credited_at), SAVINGS)
        for number, alert in enumerate(first):
            spent = self._seconds() - started
            # A wide shift leaves half of the savings to whatever happens next.
            is_further = number >= _FIRST_FEW and (spent > _ROUND or credit - spent < SAVINGS / 2)
            if is_further or spent >= credit:
                break
            self._diagnose(leadership, alert)
        self._credited_at = self._seconds()
        self._credit = credit - (self._credited_at - started)
        with leadership.write() as tx:
            streams.lock(tx, self._stream.name)
            alerts.close_diagnoses(tx, due)
        return True

    def _diagnose(self, leadership: Leadership, alert: Alert) -> None:
        about = {"stream": alert.stream, "alert": alert.id}
        try:
            for diagnosis in diagnose_alert(leadership.database, self._stream, alert, _PASS):
                self._store(leadership, alert, diagnosis)
            log.info("alert diagnosed", **about, detail=diagnosis["summary"])
        except Fenced:
            raise
        except Exception as error:  # it runs a user's model, and nothing may hold the alert up
            log.warning("alert not diagnosed", **about, error=f"{type(error).__name__}: {error}")

    def _store(self, leadership: Leadership, alert: Alert, diagnosis: Mapping[str, Any]) -> None:
        stream = self._stream
        with leadership.write() as tx:
            streams.lock(tx, stream.name)
            alerts.set_diagnosis(tx, alert.id, diagnosis)
            for row, old in outbox.messages(tx, subject=f"alert:{alert.id}", sealed=False):
                fires = old.event is Event.ALERT_FIRING
                state = AlertState.FIRING if fires else AlertState.RESOLVED
                told = replace(alert, state=state, diagnosis=diagnosis)
                new = alert_message(stream, told, old.details.get("next_step"), old.time)
                outbox.reword(tx, row.id, replace(new, id=old.id))
