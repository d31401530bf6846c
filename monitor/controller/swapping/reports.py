"""Telling people, followers and rules what became of a swap."""

from dataclasses import asdict
from datetime import datetime

from monitor.controller.alerting.alerts import Alerting
from monitor.controller.notifying.messages import cause_of, new_id, post
from monitor.domain.alerts import Alert, Builtin
from monitor.domain.decisions import Activation
from monitor.domain.derived import DerivedModel
from monitor.domain.messages import Event, Message, publish_destination
from monitor.domain.swaps import Phase, Swap
from monitor.runtime.stream import Stream
from monitor.store import alerts, outbox
from monitor.store.database import Transaction
from monitor.swaps import effects as do
from monitor.swaps.outlook import waits_for

_TITLES = {
    Event.SWAP_KEPT: "{from_model} stays",
    Event.SWAP_RECOMMENDED: "swap from {from_model} to {to_model} recommended",
    Event.SWAP_PENDING: "swap from {from_model} to {to_model} pending",
    Event.SWAP_ACTIVE: "swapped from {from_model} to {to_model}",
    Event.SWAP_FAILED: "swap from {from_model} to {to_model} failed",
    Event.SWAP_ROLLED_BACK: "{to_model} rolled back to {from_model}",
    Event.SWAP_INCONCLUSIVE: "{to_model} stays, though its probation was inconclusive",
}
_SETBACKS = (Event.SWAP_FAILED, Event.SWAP_ROLLED_BACK, Event.SWAP_INCONCLUSIVE)


def deliver(tx: Transaction, stream: Stream, swap: Swap, report: do.Report, now: datetime) -> None:
    match report:
        case do.Publish():
            version, generation = swap.to_version or "", swap.generation or 0
            publish(tx, stream, stream.activation(swap.to_model, version, generation, now), now)
            Alerting(tx, stream, now).drop_pending()
            _show_healed_fault(Alerting(tx, stream, now), stream.scorers.zoo.derived(swap.to_model))
        case do.Announce(event):
            alert = alerts.find(tx, swap.alert_id) if swap.alert_id else None
            message = _message(swap, event or Event(f"swap.{swap.state}"), alert, now)
            post(tx, stream, f"swaps:{stream.name}", message)
        case do.RaiseAlert(name, summary):
            Alerting(tx, stream, now).raise_builtin(name, summary)
        case do.ClearAlert(name):
            Alerting(tx, stream, now).clear_builtin(name)


def publish(tx: Transaction, stream: Stream, activation: Activation, now: datetime) -> None:
    if stream.settings.swap.publish:
        destination = publish_destination(stream.name)
        outbox.add(tx, [destination], destination, activation, now)


def _show_healed_fault(alerting: Alerting, active: DerivedModel | None) -> None:
    """A derived model quiets the rules, but whatever changed the inputs is still there."""
    if active is None:
        alerting.clear_builtin(Builtin.MODEL_ADAPTED)
        return
    summary = (
        f"the inputs still differ from those that {active.parent} was made for, and {active.name} "
        "makes up for it; check their source"
    )
    alerting.raise_builtin(Builtin.MODEL_ADAPTED, summary)


def _message(swap: Swap, event: Event, alert: Alert | None, now: datetime) -> Message:
    lines = [swap.reason]
    if event in _SETBACKS or event is Event.SWAP_KEPT:
        lines += (step.text for step in swap.steps[-1:])
    elif swap.phase is Phase.APPROVAL:
        lines.append(f"To approve it, run: drift-monitor approve {swap.id}")
    elif waiting := waits_for(swap):
        lines.append(waiting)
    details = {
        "swap_id": swap.id,
        "from_model": swap.from_model,
        "to_model": swap.to_model,
        "generation": swap.generation,
        "candidates": [asdict(candidate) for candidate in swap.evidence.candidates],
    }
    if alert:
        lines += cause_of(alert)
        details |= {"alert_id": alert.id, "value": alert.value, **alert.explanation}
    return Message(
        id=new_id(),
        event=event,
        time=now,
        stream=swap.stream,
        title=f"{swap.stream}: {_TITLES[event].format_map(vars(swap))}",
        text="\n".join(lines),
        severity="warning" if event in _SETBACKS else "info",
        rule=alert.rule if alert else None,
        details=details,
    )
