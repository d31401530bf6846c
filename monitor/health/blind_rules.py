"""Noticing rules that can neither fire nor resolve, because windows lack their signal."""

from collections.abc import Iterable, Sequence

from monitor.alerts.rules import Rule
from monitor.config.stream.settings import StreamSettings
from monitor.domain.signals import SIGNALS, Need, Scores, Signal, Subject

WINDOWS = 3
"""So many in a row must lack a signal. One may, as a layer can be skipped for some inputs."""


def expecting_every_window(settings: StreamSettings) -> list[Rule]:
    """The rules on a layer or on the model's outputs. Labels and estimates may come late."""
    is_sampled = getattr(settings.uncertainty, "share", 1) < 1
    rare = {Need.ESTIMATOR, Need.VARIANCE} if is_sampled else set()

    def expects(rule: Rule) -> bool:
        if rule.signal is Signal.OBJECT_SCORE:  # frames of an empty scene have none
            return False
        spec = SIGNALS[rule.signal]
        return bool(rule.layer) or (spec.subject is Subject.SAMPLES and rare.isdisjoint(spec.needs))

    return list(filter(expects, settings.built_rules))


def blind(rules: Iterable[Rule], last: Sequence[Scores]) -> list[Rule]:
    """Those of `rules` whose signal is in none of the `last` windows."""
    if len(last) < WINDOWS:
        return []
    return [r for r in rules if all(each.value(r.signal, r.layer) is None for each in last)]
