"""Alerts for Prometheus's Alertmanager, which forgets one unless it is sent again."""

import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import Any

import structlog

from monitor.config.notifiers import AlertmanagerNotifier
from monitor.domain.errors import Refused, Unavailable
from monitor.domain.messages import Event, Message
from monitor.domain.time import format_time
from monitor.notify.base import BaseReceiver
from monitor.outbound.http import Endpoint

log = structlog.get_logger()

LIFETIME = timedelta(minutes=5)
"""How long an alert stands without a reminder: enough to miss a few, or for a restart."""


class AlertmanagerReceiver(BaseReceiver):
    def __init__(self, settings: AlertmanagerNotifier) -> None:
        self._settings = settings
        self._instances = [Endpoint(url, settings, settings.timeout) for url in settings.urls]

    def send(self, message: Message) -> None:
        self._post([message])

    def remind(self, firing: Sequence[Message]) -> None:
        if wanted := [message for message in firing if self._settings.wants(message)]:
            self._post(wanted)

    def _post(self, messages: Sequence[Message]) -> None:
        """Tell every instance. One that hears is enough: reminders bring the others up to date."""
        now = datetime.now(UTC)
        body = json.dumps([to_alert(each, self._settings.labels, now) for each in messages])
        with ThreadPoolExecutor(len(self._instances)) as pool:
            calls = [
                pool.submit(instance.request, "POST", "/api/v2/alerts", body=body.encode())
                for instance in self._instances
            ]
        failures = []
        for index, call in enumerate(calls):
            try:
                call.result()
            except (Unavailable, Refused) as error:
                failures.append(f"urls[{index}]: {error}")
        if len(failures) == len(calls):
            first = calls[0].exception()
            wait = first.retry_after if isinstance(first, Unavailable) else None
            raise Unavailable("; ".join(failures), wait)
        for failure in failures:
            log.warning("an Alertmanager instance missed an alert", error=failure)


def to_alert(message: Message, extra_labels: Mapping[str, str], now: datetime) -> dict[str, Any]:
    """Labels are an alert's identity, so whatever may change while it fires is an annotation."""
    is_alert = message.event in (Event.ALERT_FIRING, Event.ALERT_RESOLVED)
    labels = {
        "service": "drift-monitor",
        **extra_labels,
        "alertname": message.rule if is_alert and message.rule else message.event,
        "stream": message.stream,
        "segment": message.segment,
        "severity": message.severity,
    }
    ends = min(message.time, now) if message.event is Event.ALERT_RESOLVED else now + LIFETIME
    starts = min(message.since or message.time, now, ends)
    return {
        "labels": {name: value for name, value in labels.items() if value},
        "annotations": {"summary": message.title, "description": message.text},
        "startsAt": format_time(starts),
        "endsAt": format_time(ends),
        **({"generatorURL": message.link} if message.link else {}),
    }
