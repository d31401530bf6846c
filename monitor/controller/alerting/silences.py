"""Silencing a rule."""

from datetime import datetime

from monitor.config.loading import suggest
from monitor.controller.operator import Operator
from monitor.domain.alerts import Builtin
from monitor.domain.errors import NotFound
from monitor.domain.time import format_time
from monitor.store import alerts


def silence(operator: Operator, rule: str, until: datetime) -> None:
    """Keep recording the rule's alerts, but notify nobody. A time in the past lifts that."""
    names = [*(each.name for each in operator.settings.rules), *Builtin]
    if rule not in names:
        raise NotFound(f"{operator.stream} has no rule {rule}; {suggest(rule, names)}")
    with operator.audited("silence", rule=rule, until=format_time(until)) as tx:
        alerts.silence(tx, operator.stream, rule, until)
