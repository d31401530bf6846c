"""Taking segments that have gone out of the assignment, so that it stays bounded."""

from datetime import datetime, timedelta

from monitor.controller.swapping.journal import open_journal
from monitor.domain.assignment import Assignment
from monitor.domain.swaps import SwapState, Trigger
from monitor.runtime.lease import Leadership
from monitor.runtime.stream import Stream
from monitor.store import swaps
from monitor.store.zoo import assignments
from monitor.swaps.drafts import draft, limited
from monitor.swaps.events import Ordered

_AFTER_FAILURE = timedelta(hours=1)  # each failed swap is a message, and nothing here is urgent


def release_strays(leadership: Leadership, stream: Stream, now: datetime) -> None:
    """Those with their own model are swapped to the default first, since servers must hear."""
    with leadership.database.read() as tx:
        if not assignments.has_strays(tx, stream.name):
            return
        last = swaps.latest(tx, stream.name, [Trigger.RETIRED])
    if last and last.state is SwapState.FAILED and now - last.time < _AFTER_FAILURE:
        return
    with open_journal(leadership, stream, now) as journal:
        assignment, default = journal.assignment, journal.state.default
        gone = _gone(assignment)
        on_default = {name for name in gone if assignment.of(name).weights == default.weights}
        for segments in assignment.exceptions.values():
            if theirs := tuple(name for name in segments if name in gone):
                reason = "the segments were retired, or have long sent nothing"
                swap = draft(journal.state, Trigger.RETIRED, default.model, reason, now)
                journal.tell(limited(swap, theirs, assignment.of_all(theirs)), Ordered())
                break
        else:
            journal.situation().require_free(despite_pin=True)
            assignments.remove(journal.tx, stream.name, on_default)


def _gone(assignment: Assignment) -> set[str]:
    return {
        name for name in assignment.own.keys() - assignment.known if not assignment.of(name).pinned
    }
