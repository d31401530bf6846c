"""The controller's job of noticing segments that have stopped, and of retiring segments."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from monitor.alerts.lifecycle import Pace, Reading
from monitor.alerts.rhythm import Sighting, has_stopped, heard
from monitor.alerts.rules import Rule
from monitor.controller.alerting.alerts import Alerting
from monitor.controller.operator import Operator
from monitor.domain.alerts import Builtin
from monitor.domain.errors import NotFound
from monitor.domain.records import NO_SEGMENT, OVERFLOW_SEGMENT
from monitor.domain.signals import Scores, Signal
from monitor.runtime.lease import Leadership
from monitor.runtime.stream import Stream
from monitor.store import intake, segments, streams
from monitor.store.database import Transaction
from monitor.store.intake import LAG_FRESH_FOR

_DEFAULT_RULE = Rule(
    Builtin.SEGMENT_STOPPED, Signal.NO_DATA, above=timedelta(minutes=10).total_seconds()
)
_RECENT = timedelta(minutes=2)  # traffic is counted by the minute, so this holds a whole one


def watch_segments(
    leadership: Leadership, watched: Mapping[str, Stream], max_age: timedelta, now: datetime
) -> bool:
    """Returns whether more segments may be waiting to be retired."""
    with leadership.database.read() as tx:
        names = segments.streams_to_tend(tx, now - max_age)
    more = False
    for name in sorted(names):
        with leadership.write() as tx:
            streams.lock(tx, name)
            arrivals = segments.take_arrivals(tx, name)
            stream = watched.get(name)
            if stream:
                _judge_silence(tx, stream, arrivals, now)
            outgoing = segments.outgoing(tx, name, now - max_age)
            if stream and outgoing:
                Alerting(tx, stream, now).retire(set(outgoing))
            segments.forget(tx, name, outgoing)
        more |= len(outgoing) == segments.BATCH
    return more


def retire(operator: Operator, names: Collection[str]) -> None:
    """Have the controller end these segments' alerts and forget them. Raises `NotFound`."""
    with operator.audited("retire", segments=list(names)) as tx:
        known = streams.known_segments(tx, operator.stream)
        if unknown := [name for name in names if name not in known]:
            raise NotFound(
                f"{operator.stream} has no segment {unknown[0]!r}, so none was retired; "
                "`drift-monitor alerts` names those that alert"
            )
        segments.retire(tx, operator.stream, names, operator.clock())


def _judge_silence(
    tx: Transaction, stream: Stream, arrivals: list[Sighting], now: datetime
) -> None:
    """A stream's own `no_data` rules take the place of the built-in one."""
    rules = [r for r in stream.settings.built_rules if r.signal is Signal.NO_DATA and r.above]
    alerting = Alerting(tx, stream, now)
    if rules:
        alerting.clear_builtin(Builtin.SEGMENT_STOPPED)
    limits = {rule: rule.above or 0 for rule in rules or [_DEFAULT_RULE]}
    rhythms = segments.load_rhythms(tx, stream.name)
    changed = heard(rhythms, arrivals, min(limits.values()), _is_behind(tx, stream.name, now))
    if not changed:
        return
    segments.save_rhythms(tx, stream.name, changed)
    rhythms |= changed
    clock = rhythms.pop(NO_SEGMENT).last
    rhythms.pop(OVERFLOW_SEGMENT, None)
    for rule, limit in limits.items():
        stopped = {name for name, rhythm in rhythms.items() if has_stopped(rhythm, clock, limit)}
        firing, unresolved = alerting.segments_of(rule.name)
        back = (unresolved - stopped) & changed.keys() - {NO_SEGMENT}
        readings = [
            *(_reading(name, rhythms[name].arrived_at, now) for name in sorted(stopped - firing)),
            *(_reading(name, now, now) for name in sorted(back)),
        ]
        alerting.judge([rule], readings, Pace())


def _reading(segment: str, arrived_at: datetime, now: datetime) -> Reading:
    silence = {Signal.NO_DATA.value: (now - arrived_at).total_seconds()}
    return Reading(segment, 0, arrived_at, now, Scores(None, {}, silence))


def _is_behind(tx: Transaction, stream: str, now: datetime) -> bool:
    """Whether more records wait than were read lately. A silent segment's may be among them."""
    lag = intake.lag(tx, stream, now - LAG_FRESH_FOR)
    return lag is None or lag > intake.records_since(tx, stream, now - _RECENT)
