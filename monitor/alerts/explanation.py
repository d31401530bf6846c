"""Saying why an alert fired."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from monitor.alerts.lifecycle import Reading, windows_to_select_on
from monitor.alerts.rules import SIGNIFICANT, Rule
from monitor.domain.alerts import Track
from monitor.domain.records import Position
from monitor.domain.signals import SIGNALS, Scale, Scores, Signal
from monitor.domain.time import format_duration, format_time
from monitor.domain.windows import Window

_NOTABLE_MIX_CHANGE = 0.2  # total variation
TOP = 5
_MOST_WINDOWS = 64
_CAUSES = {
    "inputs": "The inputs changed, beyond what the class mix explains.",
    "class_mix": "The class mix changed; the inputs look as the reference does.",
}


def summarise(rule: Rule, value: float) -> str:
    """One clause on the value and the condition.

    >>> summarise(Rule("high", above=0.05), 0.31249)
    'drift is 0.312 (limit: above 0.05)'
    """
    if rule.budget:
        subject = "the inputs" if rule.tests_inputs else rule.signal
        return f"p-value of {subject} is {value:.2g} (budget: {rule.budget} false alarms)"
    subject = f"drift of {rule.layer}" if rule.layer else rule.signal
    side = "below" if rule.above is None else "above"
    limit = _number(rule.signal, rule.threshold or 0)
    return f"{subject} is {_number(rule.signal, value)} (limit: {side} {limit})"


def explain(track: Track, reading: Reading, windows: Sequence[Window]) -> dict[str, Any]:
    """When the shift began, what moved, and where the records are. JSON values."""
    scores = reading.scores
    return {
        "began": format_time(track.since or reading.began),
        "model": windows[-1].origin.model if windows else None,
        "cause": _cause(scores),
        "layers": dict(scores.moved_layers),
        "features": dict(scores.moved_features),
        "records": _whereabouts(windows),
        "windows": windows_to_select_on(track)[-_MOST_WINDOWS:],
    }


def top_segments(values: Mapping[str, float], rule: Rule) -> dict[str, float]:
    """The segments that are furthest on the wrong side of the rule."""
    ranked = sorted(values.items(), key=lambda item: item[1], reverse=rule.above is not None)
    return dict(ranked[:TOP])


def sentences(explanation: Mapping[str, Any]) -> list[str]:
    """An explanation as lines of plain text."""
    lines = []
    if began := explanation.get("began"):
        lines.append(f"Began: {began[:19].replace('T', ' ')} UTC")
    if cause := explanation.get("cause"):
        lines.append(_CAUSES[cause])
    for kind in ("layers", "features", "segments"):
        if moved := explanation.get(kind):
            listed = ", ".join(f"{name or '(none)'} ({value:.3g})" for name, value in moved.items())
            lines.append(f"{kind.capitalize()} that moved most: {listed}")
    if records := explanation.get("records"):
        lines.append(f"Records: {'; '.join(records)}")
    return lines


def _number(signal: Signal, value: float) -> str:
    if SIGNALS[signal].scale is Scale.SECONDS:
        return format_duration(timedelta(seconds=round(value)))
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _cause(scores: Scores) -> str | None:
    p_value = scores.value(Signal.P_VALUE)
    if p_value is not None and p_value < SIGNIFICANT:
        return "inputs"
    mix_change = scores.value(Signal.CLASS_MIX_CHANGE) or 0
    return "class_mix" if mix_change >= _NOTABLE_MIX_CHANGE else None


def _whereabouts(windows: Sequence[Window]) -> list[str]:
    by_partition: dict[int, list[Position]] = {}
    for window in windows:
        ends = (window.first, window.spans[-1].position)
        by_partition.setdefault(window.first.partition, []).extend(ends)
    ranges = []
    for _, positions in sorted(by_partition.items()):
        first, *_, last = sorted(positions, key=lambda position: position.offset)
        end = last if last.file else last.offset
        ranges.append(str(first) if first == last else f"{first} to {end}")
    return ranges
