"""Turning an edit of the stream's `model`, or of weights in use, into a swap."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from monitor.controller.swapping.journal import Journal, open_journal
from monitor.domain.swaps import EDITS, ActiveModel, Phase, Scope, StreamState, Swap, Trigger
from monitor.runtime.lease import CONTROLLER, Leadership, this_process
from monitor.runtime.stream import Stream
from monitor.scoring.ports import Model
from monitor.store import leases, streams, swaps
from monitor.store.database import Database
from monitor.store.zoo import assignments
from monitor.swaps.drafts import draft, limited
from monitor.swaps.events import Lapsed, Ordered

_RECENT_EDITS = 32


class _EditsSeen(NamedTuple):
    state: StreamState
    open: Sequence[Swap]
    edits: Sequence[Swap]  # newest first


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
        edits = swaps.recent(tx, stream.name, EDITS, _RECENT_EDITS)
        in_use = assignments.models_in_use(tx, state)
    seen = _EditsSeen(state, unfinished, edits)
    scorer = stream.scorers.candidate(wanted_model(stream, state))
    _take_up(writer, stream, seen, None, state.default, scorer.model, now)
    is_active = (scorer.model.name, scorer.model.version) == state.default.weights
    if is_active and scorer.fingerprint != state.fingerprint:
        with open_journal(writer, stream, now) as journal:
            if journal.state.default_generation == state.default_generation:
                journal.update(fingerprint=scorer.fingerprint)
    others = {(name, version) for name in in_use for version in in_use[name]}
    others.remove(state.default.weights)
    loaded = [_take_up_exception(writer, stream, seen, weights, now) for weights in sorted(others)]
    stream.in_use[:] = [scorer.model, *loaded]


def _take_up_exception(
    writer: Leadership | Database,
    stream: Stream,
    seen: _EditsSeen,
    weights: tuple[str, str],
    now: datetime,
) -> Model:
    """Segments go back to the default if their model has left the zoo, or they may have none."""
    name, zoo = weights[0], stream.scorers.zoo
    may_stay = stream.settings.swap.per_segment and name in zoo.entries
    model = zoo.load_in_time(name if may_stay else seen.state.model)
    if (model.name, model.version) == weights and not any(s.is_waiting_edit for s in seen.open):
        return model
    with (writer.database if isinstance(writer, Leadership) else writer).read() as tx:
        assignment = assignments.of(tx, seen.state)
    if segments := assignment.exceptions.get(weights):
        _take_up(writer, stream, seen, segments, assignment.of_all(segments), model, now)
    return model


def _take_up(
    writer: Leadership | Database,
    stream: Stream,
    seen: _EditsSeen,
    segments: Scope,
    active: ActiveModel,
    model: Model,
    now: datetime,
) -> None:
    """`model` is what this replica's files say that these segments should have."""
    last = next((swap for swap in seen.edits if swap.overlaps(segments)), None)
    outdated = _outdated(stream, model, [s for s in seen.open if s.overlaps(segments)])
    is_active = (model.name, model.version) == active.weights
    is_edit = not is_active and stream.is_newer_than(active) and not _tried(stream, model, last)
    if not (outdated or is_edit):
        return
    with open_journal(writer, stream, now) as journal:
        if (journal.state, journal.unfinished) != (seen.state, seen.open):
            return
        for swap in outdated:
            journal.tell(swap, Lapsed("the files have changed again"))
        if is_edit:
            # A replica that restarts with its old files in a rolling update looks just the same.
            goes_back = last is not None and last.from_version == model.version
            swap = _edit(journal, segments, active, model)
            journal.tell(swap, Ordered(needs_approval=goes_back and _another_leads(journal)))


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


def _edit(journal: Journal, segments: Scope, active: ActiveModel, model: Model) -> Swap:
    if model.name == active.model:
        versions = f"{active.version[:12]} by {model.version[:12]}"
        trigger, reason = Trigger.WEIGHTS, f"the weights of {model.name} were replaced ({versions})"
    elif segments is None:
        trigger, reason = Trigger.CONFIG, f"the config now names {model.name}"
    else:
        trigger, reason = Trigger.CONFIG, f"the config no longer lets segments have {active.model}"
    swap = draft(journal.state, trigger, model.name, reason, journal.now, model.version)
    return limited(swap, segments, active)
