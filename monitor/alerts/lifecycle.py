"""How one reading moves a rule between inactive, pending, firing and resolved."""

from bisect import bisect_left, insort
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime

from monitor.alerts import sequential
from monitor.alerts.rules import Rule
from monitor.domain.alerts import AlertState, Track
from monitor.domain.signals import Scores

PACE_WINDOWS = 512
_BUDGET_WINDOWS = 4  # how many suspicious windows a rule with a budget hands to selection
_MAX_WINDOWS = 64


@dataclass(frozen=True)
class Reading:
    """What rules judge: a window, several undersized ones merged, or the stream's health."""

    segment: str
    generation: int
    began: datetime
    time: datetime
    scores: Scores
    window_ids: tuple[int, ...] = ()


class Pace:
    """The rate of a stream's windows, across its segments, by their own times."""

    def __init__(self, times: Iterable[datetime] = ()) -> None:
        self._times = deque(times, maxlen=PACE_WINDOWS)
        self._sorted = sorted(self._times)

    def note(self, time: datetime) -> None:
        if len(self._times) == PACE_WINDOWS:
            del self._sorted[bisect_left(self._sorted, self._times[0])]
        self._times.append(time)
        insort(self._sorted, time)

    @property
    def per_second(self) -> float:
        if not self._times:
            return 1.0
        return len(self._times) / max((self._sorted[-1] - self._sorted[0]).total_seconds(), 1.0)


def advance(track: Track, rule: Rule, reading: Reading, pace: Pace) -> Track:
    """The track after one more reading. An unknown value changes nothing."""
    value = rule.value(reading.scores)
    if value is None:
        return track
    if track.state is AlertState.RESOLVED:
        track = Track(generation=track.generation)
    if track.generation != reading.generation:
        track = restarted(track, reading.generation)
    if rule.budget is None:
        return _against_threshold(track, rule, reading, value)
    limit = sequential.threshold(rule.budget, pace.per_second)
    return _against_budget(track, rule, reading, value, limit)


def restarted(track: Track, generation: int) -> Track:
    """Streaks restart under a new model, but only its windows can resolve a firing alert."""
    if track.state is AlertState.FIRING:
        return Track(AlertState.FIRING, generation, since=track.since)
    return Track(generation=generation)


def calls_for_selection(track: Track, rule: Rule, generation: int) -> bool:
    """Whether the rule fires on the windows of the model that is active now."""
    return (
        rule.select_model
        and track.state is AlertState.FIRING
        and track.generation == generation
        and track.streak >= rule.for_windows
        and not track.calm
    )


def windows_to_select_on(track: Track) -> list[int]:
    """Without the oldest: the window in which a shift begins is a mixture that fits no model."""
    return [each for group in track.windows[1:] or track.windows for each in group]


def _against_threshold(track: Track, rule: Rule, reading: Reading, value: float) -> Track:
    firing = track.state is AlertState.FIRING
    if rule.breached_by(value):
        track = _noting(track, reading, keep=rule.for_windows)
        fires = firing or track.streak >= rule.for_windows
        return replace(track, state=AlertState.FIRING if fires else AlertState.PENDING)
    if not firing:
        return Track(generation=track.generation)
    if not rule.recovered_at(value):
        return replace(track, calm=0)
    return _calmer(track, rule.resolve_windows)


def _against_budget(track: Track, rule: Rule, reading: Reading, p: float, limit: float) -> Track:
    firing = track.state is AlertState.FIRING
    if firing and track.streak:
        # The limit moves with the traffic, and a rising limit must not resolve an alert.
        limit = min(limit, track.evidence) or limit
    effect = reading.scores.signals.get("effect_size") if rule.tests_inputs else None
    evidence = sequential.accumulate(track.evidence, p, effect, rule.min_effect, limit)
    if evidence == 0:
        if not firing:
            return Track(generation=track.generation)
        return _calmer(replace(track, evidence=0, streak=0), rule.resolve_windows)
    if evidence < track.evidence:
        return replace(track, evidence=evidence)
    noted = replace(_noting(track, reading, keep=_BUDGET_WINDOWS), evidence=evidence)
    if evidence >= limit:
        return replace(noted, state=AlertState.FIRING)
    # Evidence often rises a little on clean data, which is not worth a pending alert.
    return replace(noted, streak=0)


def _noting(track: Track, reading: Reading, keep: int) -> Track:
    windows = (*track.windows, reading.window_ids)[-1 - min(keep, _MAX_WINDOWS) :]
    since = track.since or reading.began
    return replace(track, streak=track.streak + 1, calm=0, since=since, windows=windows)


def _calmer(track: Track, needed: int) -> Track:
    if track.calm + 1 >= needed:
        return Track(AlertState.RESOLVED, track.generation)
    return replace(track, calm=track.calm + 1)
