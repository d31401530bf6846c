"""Wording messages, and queueing them in the transaction of the change that they report."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from urllib.parse import urlencode

import structlog

from monitor.alerts.wording import details_of, in_hindsight, in_reading_order, title_ending
from monitor.controller.notifying.holding import Holding
from monitor.domain.alerts import Alert, AlertState
from monitor.domain.messages import Event, Message, notifier_destination
from monitor.runtime.circumstances import next_steps
from monitor.runtime.stream import Stream
from monitor.store import outbox, streams
from monitor.store.database import Transaction

log = structlog.get_logger()


def announce_alerts(tx: Transaction, stream: Stream, news: Sequence[Alert], now: datetime) -> None:
    steps = steps_after(tx, stream, news, now)
    for alert in news:
        post(
            tx,
            stream,
            f"alert:{alert.id}",
            alert_message(stream, alert, steps.get(alert.segment), now),
        )


def steps_after(
    tx: Transaction, stream: Stream, told: Sequence[Alert], now: datetime
) -> dict[str, str | None]:
    """The next step of each segment whose alert leads to one."""
    segments = {a.segment for a in told if a.state is AlertState.FIRING and _selects(stream, a)}
    if not segments:
        return {}
    state, models = streams.get(tx, stream.name), len(stream.scorers.zoo.entries)
    return next_steps(tx, state, stream.settings, segments, now, models)


def alert_message(stream: Stream, alert: Alert, step: str | None, now: datetime) -> Message:
    """`step` is the next step, which a rule with `select_model` leads to."""
    step = step if _selects(stream, alert) else None
    where = f"{alert.stream}, segment {alert.segment}" if alert.segment else alert.stream
    step = step or "No model is changed because of this alert."
    link = link_to(stream.dashboard, stream.name, alert.id)
    message = Message(
        id=new_id(),
        event=Event.ALERT_FIRING,
        time=now,
        stream=alert.stream,
        title=f"{alert.rule} is firing on {where}{title_ending(alert)}",
        text="\n".join(in_reading_order(alert, [step], link)),
        severity=alert.severity,
        rule=alert.rule,
        segment=alert.segment,
        since=min(alert.fired_at or now, now),
        details={**details_of(alert), "next_step": step},
        link=link,
    )
    if alert.state is not AlertState.RESOLVED:
        return message
    title, text = f"{alert.rule} is resolved on {where}", "\n".join([*in_hindsight(alert), link])
    return replace(message, event=Event.ALERT_RESOLVED, title=title, text=text)


def trial_message(stream: str, now: datetime) -> Message:
    text = "This receiver is set up correctly. Nothing is wrong."
    return Message(new_id(), Event.TEST, now, stream, "Test from Drift Monitor", text, "info")


def link_to(dashboard: str, stream: str, id: int, page: str = "alert") -> str:
    return f"{dashboard}/?{urlencode({'stream': stream, page: id})}"


def _selects(stream: Stream, alert: Alert) -> bool:
    return any(rule.select_model for rule in stream.settings.rules if rule.name == alert.rule)


def post(tx: Transaction, stream: Stream, subject: str, message: Message) -> None:
    is_good_news = message.severity == "info" or message.event is Event.ALERT_RESOLVED
    write = log.info if is_good_news else log.warning
    write(message.title, kind=message.event.value, stream=stream.name, detail=message.text)
    wanting = [name for name, notifier in stream.notifiers.items() if notifier.wants(message)]
    if wanting:
        held = Holding(tx, stream.name, message.time).is_silenced(message)
        destinations, sealed = map(notifier_destination, wanting), not message.alerts
        outbox.add(tx, destinations, subject, message, message.time, sealed=sealed, held=held)


def new_id() -> str:
    return f"msg_{uuid.uuid4().hex}"
