"""Silencing a rule or a built-in alert, and lifting that."""

from datetime import datetime
from typing import Any

from monitor.config.loading import suggest
from monitor.controller.notifying.holding import Holding
from monitor.controller.operator import Operator
from monitor.domain.alerts import EVERY_SEGMENT, Builtin, SilencePeriod
from monitor.domain.errors import Conflict, NotFound
from monitor.domain.time import format_time
from monitor.store import alerts


def silence(operator: Operator, rule: str, until: datetime, segment: str = EVERY_SEGMENT) -> None:
    """Keep recording the rule's alerts, but notify nobody. A time in the past lifts that."""
    now, stream = operator.clock(), operator.stream
    lifts = until <= now
    arguments: dict[str, Any] = {"rule": rule, "until": format_time(until)}
    arguments |= ({"segment": segment} if segment else {}) | ({"lifted": True} if lifts else {})
    with operator.audited("silence", **arguments) as tx:
        silenced = {each.segment for each in alerts.silences(tx, stream, now) if each.rule == rule}
        names = [*(each.name for each in operator.settings.rules), *Builtin]
        # A silence can outlive its rule, and must still be lifted then.
        if rule not in names and not (lifts and silenced):
            raise NotFound(f"{stream} has no rule {rule}; {suggest(rule, names)}")
        if lifts and segment not in silenced and EVERY_SEGMENT in silenced:
            raise Conflict(f"{rule} is silenced for every segment; lift that, naming no segment")
        # With no silence of the whole rule to lift, those of its segments are meant.
        lifts_each = lifts and not segment and EVERY_SEGMENT not in silenced
        for name in silenced if lifts_each else [segment]:
            alerts.silence(tx, stream, SilencePeriod(rule, name, until))
        Holding(tx, stream, now).review()
