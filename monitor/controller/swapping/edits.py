"""Turning an edit of the stream's `model`, or of the active weights, into a swap."""

from collections.abc import Sequence
from datetime import datetime

from monitor.controller.swapping.journal import Journal, open_journal
from monitor.domain.swaps import EDITS, Phase, StreamState, Swap, Trigger
from monitor.runtime.lease import CONTROLLER, Leadership, this_process
from monitor.runtime.stream import Stream
from monitor.scoring.ports import Model
from monitor.store import leases, streams, swaps
from monitor.store.database import Database
from monitor.swaps.drafts import draft
from monitor.swaps.events import Lapsed, Ordered


def register_stream(database: Database, stream: Stream, now: datetime) -> StreamState:
    """The stream's state, which its first run creates."""
    with database.read() as tx:
        if state := streams.find(tx, stream.name):
            return state
    scorer = stream.scorers.get(stream.settings.model)
    model = scorer.model
    first = StreamState(stream.name, model.name, model.version, 0, now, now)
    with database.write() as tx:
        streams.register(tx, first)
        return streams.get(tx, stream.name)


def wanted_model(stream: Stream, state: StreamState) -> str:
    """The config names the model until the first swap."""
    is_configured = not state.swapped and stream.is_newer_than(state)
    return stream.settings.model if is_configured else state.model


def take_up_edits(writer: Leadership | Database, stream: Stream, now: datetime) -> None:
    """Every replica does this when it loads its files, and the controller from then on.

    Only one that loaded them after the last activation can tell of an edit. An older one has
    stale files, and must not swap them back in. Raises `ModelError`.
    """
    with (writer.database if isinstance(writer, Leadership) else writer).read() as tx:
        state, unfinished = streams.get(tx, stream.name), swaps.unfinished(tx, stream.name)
        if any(swap.phase is Phase.APPLYING for swap in unfinished):
            return
        last = swaps.latest(tx, stream.name, EDITS)
    scorer = stream.scorers.candidate(wanted_model(stream, state))
    model = scorer.model
    is_active = (model.name, model.version) == (state.model, state.version)
    learnt = is_active and scorer.fingerprint != state.fingerprint
    outdated = _outdated(stream, model, unfinished)
    is_edit = not is_active and stream.is_newer_than(state) and not _tried(stream, model, last)
    if not (learnt or outdated or is_edit):
        return
    with open_journal(writer, stream, now) as journal:
        if (journal.state, journal.unfinished) != (state, unfinished):
            return
        if learnt:
            streams.update(journal.tx, stream.name, fingerprint=scorer.fingerprint)
        for swap in outdated:
            journal.tell(swap, Lapsed("the files have changed again"))
        if is_edit:
            # A replica that restarts with its old files in a rolling update looks just the same.
            goes_back = last is not None and last.from_version == model.version
            _order(journal, model, needs_approval=goes_back and _another_leads(journal))


def _outdated(stream: Stream, model: Model, unfinished: Sequence[Swap]) -> list[Swap]:
    earlier = (swap for swap in unfinished if swap.is_waiting_edit and swap.time < stream.loaded_at)
    return [swap for swap in earlier if not _leads_to(swap, model)]


def _tried(stream: Stream, model: Model, last: Swap | None) -> bool:
    """A swap that the target refused is tried again after a reload, and not in a loop."""
    if last is None:
        return False
    return (last.is_waiting_edit and _leads_to(last, model)) or last.time >= stream.loaded_at


def _leads_to(swap: Swap, model: Model) -> bool:
    return (swap.to_model, swap.to_version) == (model.name, model.version)


def _another_leads(journal: Journal) -> bool:
    return leases.holder(journal.tx, CONTROLLER) not in (None, this_process())


def _order(journal: Journal, model: Model, needs_approval: bool) -> None:
    state = journal.state
    if model.name == state.model:
        versions = f"{state.version[:12]} by {model.version[:12]}"
        trigger, reason = Trigger.WEIGHTS, f"the weights of {model.name} were replaced ({versions})"
    else:
        trigger, reason = Trigger.CONFIG, f"the config now names {model.name}"
    swap = draft(state, trigger, model.name, reason, journal.now, model.version)
    journal.tell(swap, Ordered(needs_approval))
