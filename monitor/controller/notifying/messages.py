"""Wording messages, and queueing them in the transaction of the change that they report."""

import uuid
from dataclasses import asdict, replace
from datetime import datetime

import structlog

from monitor.alerts.explanation import sentences
from monitor.controller.notifying.holding import Holding
from monitor.domain.alerts import Alert, AlertState
from monitor.domain.decisions import Activation
from monitor.domain.messages import Event, Message, notifier_destination, publish_destination
from monitor.domain.swaps import Phase, Swap, SwapState
from monitor.runtime.stream import Stream
from monitor.store import alerts, outbox
from monitor.store.database import Transaction

_SWAP_TITLES = {
    SwapState.KEPT: "{from_model} stays",
    SwapState.RECOMMENDED: "swap from {from_model} to {to_model} recommended",
    SwapState.PENDING: "swap from {from_model} to {to_model} pending",
    SwapState.ACTIVE: "swapped from {from_model} to {to_model}",
    SwapState.FAILED: "swap from {from_model} to {to_model} failed",
    SwapState.ROLLED_BACK: "{to_model} rolled back to {from_model}",
}
_SETBACKS = (SwapState.FAILED, SwapState.ROLLED_BACK)
_NEXT_STEPS = {
    "auto": "The zoo is scored next, and a model that fits better takes over.",
    "recommend": "The zoo is scored next, and a model that fits better is recommended.",
}

log = structlog.get_logger()


def announce_alert(tx: Transaction, stream: Stream, alert: Alert, now: datetime) -> None:
    _post(tx, stream, f"alert:{alert.id}", alert_message(stream, alert, now))


def announce_swap(tx: Transaction, stream: Stream, swap: Swap, now: datetime) -> None:
    alert = alerts.find(tx, swap.alert_id) if swap.alert_id else None
    _post(tx, stream, f"swaps:{stream.name}", _swap_message(swap, alert, now))


def publish(tx: Transaction, stream: Stream, activation: Activation) -> None:
    if stream.settings.swap.publish:
        destination = publish_destination(stream.name)
        outbox.add(tx, [destination], destination, activation, activation.time)


def alert_message(stream: Stream, alert: Alert, now: datetime) -> Message:
    where = f"{alert.stream}, segment {alert.segment}" if alert.segment else alert.stream
    message = Message(
        id=_new_id(),
        event=Event.ALERT_FIRING,
        time=now,
        stream=alert.stream,
        title=f"{alert.rule} is firing on {where}",
        text="\n".join([*_cause(alert), _next_step(stream, alert)]),
        severity=alert.severity,
        rule=alert.rule,
        segment=alert.segment,
        since=min(alert.fired_at or now, now),
        details={"alert_id": alert.id, "value": alert.value, **alert.explanation},
    )
    if alert.state is not AlertState.RESOLVED:
        return message
    title, text = f"{alert.rule} is resolved on {where}", f"While it fired: {alert.summary}"
    return replace(message, event=Event.ALERT_RESOLVED, title=title, text=text)


def trial_message(stream: str, now: datetime) -> Message:
    text = "This receiver is set up correctly. Nothing is wrong."
    return Message(_new_id(), Event.TEST, now, stream, "Test from Drift Monitor", text, "info")


def _swap_message(swap: Swap, alert: Alert | None, now: datetime) -> Message:
    lines = [swap.reason, *(step.text for step in swap.steps[-1:] if swap.state in _SETBACKS)]
    if swap.phase is Phase.APPROVAL:
        lines.append(f"To approve it, run: drift-monitor approve {swap.id}")
    details = {
        "swap_id": swap.id,
        "from_model": swap.from_model,
        "to_model": swap.to_model,
        "generation": swap.generation,
        "candidates": [asdict(candidate) for candidate in swap.evidence.candidates],
    }
    if alert:
        lines += _cause(alert)
        details |= {"alert_id": alert.id, "value": alert.value, **alert.explanation}
    return Message(
        id=_new_id(),
        event=Event(f"swap.{swap.state}"),
        time=now,
        stream=swap.stream,
        title=f"{swap.stream}: {_SWAP_TITLES[swap.state].format_map(vars(swap))}",
        text="\n".join(lines),
        severity="warning" if swap.state in _SETBACKS else "info",
        rule=alert.rule if alert else None,
        details=details,
    )


def _cause(alert: Alert) -> list[str]:
    return [f"{alert.rule}: {alert.summary}", *sentences(alert.explanation)]


def _next_step(stream: Stream, alert: Alert) -> str:
    selects = any(rule.select_model for rule in stream.settings.rules if rule.name == alert.rule)
    step = _NEXT_STEPS.get(stream.settings.swap.mode) if selects else None
    return step or "No model is changed because of this alert."


def _post(tx: Transaction, stream: Stream, subject: str, message: Message) -> None:
    is_good_news = message.severity == "info" or message.event is Event.ALERT_RESOLVED
    write = log.info if is_good_news else log.warning
    write(message.title, kind=message.event.value, stream=stream.name, detail=message.text)
    wanting = [name for name, notifier in stream.notifiers.items() if notifier.wants(message)]
    if wanting:
        held = Holding(tx, stream.name, message.time).is_silenced(message)
        destinations, sealed = map(notifier_destination, wanting), not message.alerts
        outbox.add(tx, destinations, subject, message, message.time, sealed=sealed, held=held)


def _new_id() -> str:
    return f"msg_{uuid.uuid4().hex}"
