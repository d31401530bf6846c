"""Whether a stream's rules would fire on the windows of some files."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import cycle, islice

from monitor.alerts.explanation import summarise
from monitor.alerts.lifecycle import Pace, Reading, advance
from monitor.alerts.rules import Rule
from monitor.domain.alerts import AlertState, Track
from monitor.domain.errors import UsageError
from monitor.domain.records import NO_SEGMENT
from monitor.domain.signals import Scores

_NO_TIME = datetime.min.replace(tzinfo=UTC)
_BUDGET_WINDOWS = 2  # one window is seldom trusted alone


@dataclass(frozen=True)
class GateResult:
    fired: Sequence[str]  # a line for each rule
    unjudged: Sequence[str]  # the names of rules whose signal the files do not give


def gated_rules(rules: Sequence[Rule], has_baseline: bool) -> list[Rule]:
    """Those on windows. Raises `UsageError` where a pass would mean nothing."""
    if not (gated := [rule for rule in rules if not rule.watches_health]):
        raise UsageError("--gate: the stream has no rule on its windows; add one to the config")
    if blind := [rule.name for rule in gated if rule.needs_baseline and not has_baseline]:
        raise UsageError(f"--gate: {blind[0]} needs a baseline; run `drift-monitor calibrate`")
    return gated


def judge(
    rules: Sequence[Rule], windows: Sequence[tuple[int, Scores]], min_samples: int
) -> GateResult:
    """Each window comes with its size. Raises `UsageError` if no rule can judge any."""
    if not (full := [scores for samples, scores in windows if samples >= min_samples]):
        raise UsageError(
            f"--gate: rules judge windows of at least {min_samples:,} samples, and the files hold "
            f"{sum(samples for samples, _ in windows):,}; give more, or a smaller --window"
        )
    unjudged = [rule.name for rule in rules if all(rule.value(each) is None for each in full)]
    if len(unjudged) == len(rules):
        raise UsageError(f"--gate: these files give no value for {', '.join(unjudged)} to judge")
    return GateResult([line for rule in rules if (line := _firing(rule, full))], unjudged)


def _firing(rule: Rule, windows: Sequence[Scores]) -> str | None:
    """Too few windows for the rule to fire are repeated, or any short set of files would pass."""
    needed = max(len(windows), rule.for_windows, _BUDGET_WINDOWS if rule.budget else 1)
    track = Track()
    for number, scores in enumerate(islice(cycle(windows), needed)):
        track = advance(track, rule, Reading(NO_SEGMENT, 0, _NO_TIME, _NO_TIME, scores), Pace())
        if track.state is AlertState.FIRING:
            when = f"at window {number + 1}" if number < len(windows) else "if such inputs went on"
            return f"{rule.name} would fire {when}: {summarise(rule, rule.value(scores) or 0)}"
    return None
