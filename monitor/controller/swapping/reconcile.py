"""Keeping the database's active model in line with the config and the zoo."""

from datetime import datetime

from monitor.controller.alerting.alerts import Alerting
from monitor.controller.swapping import journal
from monitor.domain.decisions import Activation
from monitor.domain.swaps import StreamState, Trigger
from monitor.runtime.lease import Leadership
from monitor.runtime.stream import Stream
from monitor.scoring.scorer import Scorer
from monitor.store import streams, swaps
from monitor.store.database import Database, Transaction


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
    return state.model if state.swapped or not _is_newer(stream, state) else stream.settings.model


def needs_reconciling(stream: Stream, state: StreamState) -> bool:
    """Whether an operator has changed the model's name or weights since it became active.

    Only a replica that loaded its zoo after the activation can tell. An older one has stale
    files, and must not swap them back in.
    """
    model = stream.scorers.zoo.load(wanted_model(stream, state))
    return _is_newer(stream, state) and (model.name, model.version) != (state.model, state.version)


def reconcile(leadership: Leadership, stream: Stream, now: datetime) -> None:
    with leadership.database.read() as tx:
        state = streams.get(tx, stream.name)
        if journal.applying(tx, stream.name):
            return
        last = swaps.latest(tx, stream.name, [Trigger.WEIGHTS])
    scorer = stream.scorers.get(wanted_model(stream, state))
    tried = last is not None and last.time >= stream.loaded_at
    changed = needs_reconciling(stream, state) and not tried
    learnt = scorer.model.version == state.version and scorer.fingerprint != state.fingerprint
    if changed or learnt:
        with leadership.write() as tx:
            if streams.lock(tx, stream.name) != state:
                return
            if changed:
                _change(tx, stream, state, scorer, now)
            else:
                streams.update(tx, stream.name, fingerprint=scorer.fingerprint)


def _change(
    tx: Transaction, stream: Stream, state: StreamState, scorer: Scorer, now: datetime
) -> None:
    name, version = scorer.model.name, scorer.model.version
    if name == state.model:
        reason = f"the weights of {name} were replaced ({state.version[:12]} by {version[:12]})"
        journal.begin(tx, journal.draft(state, Trigger.WEIGHTS, name, reason, now))
        return
    streams.activate(tx, Activation(stream.name, state.issued + 1, name, version, None, now), now)
    Alerting(tx, stream, now).drop_pending()
    for swap in swaps.unfinished(tx, stream.name):
        journal.withdraw(tx, swap, f"The config now names {name}.", now)


def _is_newer(stream: Stream, state: StreamState) -> bool:
    return stream.loaded_at >= state.activated_at
