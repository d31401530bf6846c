"""Checking from time to time that the published swap and the serving target match the database.

They part when a backup is restored, a published file is deleted or a model server restarts.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

import structlog

from monitor.controller.alerting.alerts import Alerting
from monitor.controller.swapping.journal import open_journal
from monitor.controller.swapping.reports import publish
from monitor.domain.alerts import Builtin
from monitor.domain.assignment import Assignment
from monitor.domain.decisions import Activation
from monitor.domain.errors import ModelError, Refused, Unavailable
from monitor.domain.messages import publish_destination
from monitor.domain.swaps import Phase, StreamState, Swap, SwapState, Trigger
from monitor.runtime.clock import Clock
from monitor.runtime.lease import Leadership
from monitor.runtime.ports import Publisher
from monitor.runtime.stream import Stream
from monitor.store import alerts, outbox, swaps
from monitor.store.zoo import assignments
from monitor.swaps.drafts import draft, restoration
from monitor.swaps.events import Ordered

_DOUBT = timedelta(seconds=10)  # a server that restarts or scales is not ready for a moment

log = structlog.get_logger()


class ServerWatch:
    """One stream's."""

    def __init__(self, stream: Stream, publisher: Publisher | None, clock: Clock) -> None:
        self._stream, self._publisher, self._clock = stream, publisher, clock
        self._published: int | None = None
        self._announced = False
        self._unconfirmed: tuple[int, datetime] | None = None  # which generation, and since when
        if doubt := stream.settings.swap.routing_doubt:
            log.warning(doubt, stream=stream.name)

    def published_generation(self) -> int:
        """As last seen. If it cannot be seen, a later check puts right what that causes."""
        if self._published is None:
            try:
                self._look()
            except (Refused, Unavailable):
                self._published = 0
        return self._published or 0

    def run(self, leadership: Leadership) -> None:
        if self._publisher is None and self._stream.target is None:
            return
        name = self._stream.name
        with leadership.database.read() as tx:
            assignment = assignments.read(tx, name)
            phases = {swap.phase for swap in swaps.unfinished(tx, name)}
            is_queued = outbox.is_waiting(tx, publish_destination(name))
        if Phase.APPLYING in phases:
            return
        # While the target has yet to take the old model back, another swap would only fail too.
        may_swap = Phase.REVERTING not in phases
        if not is_queued:
            with _unless_unavailable(name):
                self._check_published(leadership, assignment, may_swap)
        if may_swap:
            with _unless_unavailable(name):
                self._check_target(leadership, assignment)

    def _look(self) -> Activation | None:
        seen = self._publisher.published(self._stream.name) if self._publisher else None
        self._published = seen.generation if seen else 0
        return seen

    def _check_published(
        self, leadership: Leadership, assignment: Assignment, may_swap: bool
    ) -> None:
        if self._publisher is None:
            return
        try:
            seen = self._look()
        except Refused:  # this user may only write
            if self._announced:
                return
            seen = None
        state = assignment.stream
        active = self._stream.activation(assignment, state.generation, assignment.changed_at)
        if seen is None or seen.generation < state.generation:
            with open_journal(leadership, self._stream, self._clock()) as journal:
                if journal.state.generation == state.generation:
                    publish(journal.tx, self._stream, active, journal.now)
                    self._announced = True
        elif may_swap and _identity(seen) != _identity(active):
            self._order(leadership, state, self._reconciling(leadership, assignment, seen))

    def _reconciling(
        self, leadership: Leadership, assignment: Assignment, seen: Activation
    ) -> Swap:
        """If the database is the one that is out of date, servers keep the model that they have."""
        state = assignment.stream
        with leadership.database.read() as tx:
            last = swaps.latest(tx, state.name, [Trigger.SERVING])
        found = f"{seen.model} is published as generation {seen.generation}"
        is_later = seen.time > assignment.changed_at or not state.generation
        may_adopt = not state.pinned and not (last and last.state is SwapState.FAILED)
        if seen.generation > state.generation and is_later and may_adopt and self._has(seen):
            reason = f"{found}, which is later than this database"
            return draft(state, Trigger.SERVING, seen.model, reason, self._clock(), seen.version)
        return restoration(state, f"{found}, but {state.model} is active", self._clock())

    def _has(self, seen: Activation) -> bool:
        try:
            return self._stream.scorers.zoo.load_in_time(seen.model).version == seen.version
        except ModelError:
            return False

    def _check_target(self, leadership: Leadership, assignment: Assignment) -> None:
        """Until the daemon has told the target anything, what it serves is its owner's affair."""
        state = assignment.stream
        if (target := self._stream.target) is None or not state.issued:
            return
        now = self._clock()
        told = self._stream.activation(assignment, state.issued, assignment.changed_at)
        try:
            confirmed = target.confirm(told)
        except Refused as error:
            raise Unavailable(str(error)) from None
        first = self._unconfirmed
        if confirmed:
            self._unconfirmed = None
            self._clear_alert(leadership)
        elif first is None or first[0] != told.generation:
            self._unconfirmed = (told.generation, now)
        elif now - first[1] >= _DOUBT:
            self._differs(leadership, assignment)

    def _differs(self, leadership: Leadership, assignment: Assignment) -> None:
        state = assignment.stream
        found = f"the serving target no longer serves {state.model}"
        remedy = f"to give it back, run `drift-monitor swap {state.model}`"
        if assignment.exceptions:  # that command would move their segments too
            found += " with each segment's own model"
            remedy = "to give them back, set swap.restore_target and reload"
        if self._stream.settings.swap.restore_target:
            self._order(leadership, state, restoration(state, found, self._clock()))
            return
        with open_journal(leadership, self._stream, self._clock()) as journal:
            if journal.state.issued == state.issued:
                summary = f"{found}; {remedy}"
                alerting = Alerting(journal.tx, self._stream, journal.now)
                alerting.raise_builtin(Builtin.TARGET_DIFFERS, summary)

    def _clear_alert(self, leadership: Leadership) -> None:
        with leadership.database.read() as tx:
            if not alerts.unresolved(tx, self._stream.name, rule=Builtin.TARGET_DIFFERS):
                return
        with open_journal(leadership, self._stream, self._clock()) as journal:
            Alerting(journal.tx, self._stream, journal.now).clear_builtin(Builtin.TARGET_DIFFERS)

    def _order(self, leadership: Leadership, state: StreamState, swap: Swap) -> None:
        with open_journal(leadership, self._stream, self._clock()) as journal:
            if (journal.state.generation, journal.state.issued) == (state.generation, state.issued):
                journal.tell(swap, Ordered())


@contextmanager
def _unless_unavailable(stream: str) -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        log.debug("cannot tell what is served", stream=stream, error=str(error))


def _identity(activation: Activation) -> object:
    own = {(route.model, route.version): route.segments for route in activation.exceptions}
    return activation.generation, activation.model, activation.version, own
