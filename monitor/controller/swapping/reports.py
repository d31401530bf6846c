"""Telling people, followers and rules what became of a swap."""

from dataclasses import asdict
from datetime import datetime

from monitor.alerts.wording import cause_of, details_of, in_reading_order
from monitor.controller.alerting.alerts import Alerting
from monitor.controller.notifying.messages import link_to, new_id, post
from monitor.domain.alerts import Alert, Builtin
from monitor.domain.assignment import Assignment, in_words
from monitor.domain.decisions import Activation
from monitor.domain.messages import Event, Message, publish_destination
from monitor.domain.swaps import Phase, Swap
from monitor.runtime.stream import Stream
from monitor.store import alerts, outbox
from monitor.store.database import Transaction
from monitor.swaps import effects as do
from monitor.swaps.outlook import for_whom, waits_for

_TITLES = {
    Event.SWAP_KEPT: "{from_model} stays",
    Event.SWAP_RECOMMENDED: "swap from {from_model} to {to_model} recommended",
    Event.SWAP_PENDING: "swap from {from_model} to {to_model} pending",
    Event.SWAP_ACTIVE: "swapped from {from_model} to {to_model}",
    Event.SWAP_FAILED: "swap from {from_model} to {to_model} failed",
    Event.SWAP_ROLLED_BACK: "{to_model} rolled back to {from_model}",
    Event.SWAP_INCONCLUSIVE: "{to_model} stays, though its probation was inconclusive",
}
_MAX_LISTED = 1000  # segments in a message's details, which a broker must be able to take
_UNMENDED = (Event.SWAP_KEPT, Event.SWAP_RECOMMENDED, Event.SWAP_PENDING)
_SETBACKS = (Event.SWAP_FAILED, Event.SWAP_ROLLED_BACK, Event.SWAP_INCONCLUSIVE)


def deliver(
    tx: Transaction,
    stream: Stream,
    assignment: Assignment,
    swap: Swap,
    report: do.Report,
    now: datetime,
) -> None:
    match report:
        case do.Publish():
            generation, alerting = swap.generation or 0, Alerting(tx, stream, now)
            publish(tx, stream, stream.activation(assignment, generation, now, swap.segments), now)
            alerting.drop_pending(lambda segment: assignment.is_current(segment, generation))
            _show_healed_fault(alerting, stream, assignment)
        case do.Announce(event):
            alert = alerts.find(tx, swap.alert_id) if swap.alert_id else None
            message = _message(stream, swap, event or Event(f"swap.{swap.state}"), alert, now)
            post(tx, stream, f"swaps:{stream.name}", message)
        case do.RaiseAlert(name, summary):
            Alerting(tx, stream, now).raise_builtin(name, summary)
        case do.ClearAlert(name, segments):
            Alerting(tx, stream, now).clear_builtin(name, segments)


def publish(tx: Transaction, stream: Stream, activation: Activation, now: datetime) -> None:
    if stream.settings.swap.publish:
        destination = publish_destination(stream.name)
        outbox.add(tx, [destination], destination, activation, now)


def _show_healed_fault(alerting: Alerting, stream: Stream, assignment: Assignment) -> None:
    """A derived model quiets the rules, but whatever changed the inputs is still there."""
    served = {assignment.default.model: "the inputs"}
    for (model, _), segments in assignment.exceptions.items():
        served.setdefault(model, f"the inputs of {in_words(segments)}")
    faults = [
        f"{inputs} still differ from those that {derived.parent} was made for, and {model} "
        "makes up for it"
        for model, inputs in served.items()
        if (derived := stream.scorers.zoo.derived(model))
    ]
    if faults:
        alerting.raise_builtin(Builtin.MODEL_ADAPTED, "; ".join([*faults, "check their source"]))
    else:
        alerting.clear_builtin(Builtin.MODEL_ADAPTED)


def _message(
    stream: Stream, swap: Swap, event: Event, alert: Alert | None, now: datetime
) -> Message:
    lines = [swap.reason]
    if event in _SETBACKS or event is Event.SWAP_KEPT:
        lines += (step.text for step in swap.steps[-1:])
    elif swap.phase is Phase.APPROVAL:
        lines.append(f"To approve it, run: drift-monitor approve {swap.id}")
    elif waiting := waits_for(swap):
        lines.append(waiting)
    if swap.spared is not None and event is Event.SWAP_ACTIVE:
        lines.append(f"Most segments now have {swap.to_model}, so it is the default.")
    details = {
        "swap_id": swap.id,
        "from_model": swap.from_model,
        "to_model": swap.to_model,
        "generation": swap.generation,
        "segments": swap.segments and swap.segments[:_MAX_LISTED],
        "candidates": [asdict(candidate) for candidate in swap.evidence.candidates],
    }
    # While the fault lasts it comes first, and its page has the examples to decide by.
    if alert and alert.diagnosis and event in _UNMENDED:
        link = link_to(stream.dashboard, stream.name, alert.id)
        lines = in_reading_order(alert, lines, link)
    else:
        link = link_to(stream.dashboard, stream.name, swap.id, "decision")
        lines += [link, *(cause_of(alert) if alert else ())]
    details |= details_of(alert) if alert else {}
    return Message(
        id=new_id(),
        event=event,
        time=now,
        stream=swap.stream,
        title=f"{swap.stream}: {_TITLES[event].format_map(vars(swap))}{for_whom(swap)}",
        text="\n".join(lines),
        severity="warning" if event in _SETBACKS else "info",
        rule=alert.rule if alert else None,
        segment=swap.segments[0] if swap.segments and len(swap.segments) == 1 else None,
        details=details,
        link=link,
    )
