"""Changing a stream's alerts within one controller transaction."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from datetime import datetime

from monitor.alerts.episodes import follow
from monitor.alerts.explanation import TOP, explain, top_segments
from monitor.alerts.lifecycle import Pace, Reading, advance
from monitor.alerts.rules import Rule
from monitor.controller.notifying.holding import Holding
from monitor.controller.notifying.messages import announce_alerts
from monitor.domain.alerts import Alert, AlertState, Builtin, Track, is_covered
from monitor.domain.records import NO_SEGMENT
from monitor.domain.swaps import Scope
from monitor.runtime.stream import Stream
from monitor.store import alerts, segments, windows
from monitor.store.database import Transaction


class Alerting:
    """The caller holds the stream's lock. With `only`, other segments' alerts are not read."""

    def __init__(
        self, tx: Transaction, stream: Stream, now: datetime, only: Collection[str] | None = None
    ) -> None:
        self._tx, self._stream, self._now = tx, stream, now
        self._open = {(a.rule, a.segment): a for a in alerts.unresolved(tx, stream.name, only)}
        self._silences = alerts.silences(tx, stream.name, now)
        self._news: list[Alert] = []

    def judge(self, rules: Collection[Rule], readings: Collection[Reading], pace: Pace) -> None:
        """Advance the rules by each reading in turn."""
        names = {reading.segment for reading in readings}
        tracks, changed = alerts.load_tracks(self._tx, self._stream.name, names), {}
        # A segment's last window may close after it is retired, and nothing would end that alert.
        retired = segments.retired(self._tx, self._stream.name, names)
        for reading in (reading for reading in readings if reading.segment not in retired):
            pace.note(reading.time)
            for rule in rules:
                key = (rule.name, reading.segment)
                before = tracks.get(key, Track(generation=reading.generation))
                if (track := advance(before, rule, reading, pace)) != before:
                    tracks[key] = changed[key] = track
                    self._follow(rule, track, reading)
        alerts.save_tracks(self._tx, self._stream.name, changed)
        self._announce()

    def raise_builtin(self, name: Builtin, summary: str, segments: Scope = None) -> None:
        stream, now = self._stream.name, self._now
        for segment in segments or [NO_SEGMENT]:
            fresh = Alert(stream, name, segment, AlertState.FIRING, "warning", now, summary, now)
            self._store(replace(self._open.get((name, segment), fresh), summary=summary))
        self._announce()

    def clear_builtin(self, name: Builtin, segments: Scope = None) -> None:
        theirs = {a.segment: a for a in self._open.values() if a.rule == name}
        self._close(theirs[s] for s in (theirs if segments is None else segments) if s in theirs)
        self._announce()

    def segments_of(self, rule: str) -> tuple[set[str], set[str]]:
        """The segments on which the rule fires, and those on which it fires or is pending."""
        states = {a.segment: a.state for a in self._open.values() if a.rule == rule}
        return {name for name, state in states.items() if state is AlertState.FIRING}, set(states)

    def retire(self, names: Collection[str]) -> None:
        theirs = (alert for alert in self._open.values() if alert.segment in names)
        self._close(
            replace(a, summary=f"{a.summary}; then its segment was retired") for a in theirs
        )
        self._announce()

    def drop_pending(self, has_new_model: Callable[[str], bool]) -> None:
        """Streaks restart under a new model."""
        on_windows = {r.name for r in self._stream.settings.built_rules if not r.watches_health}
        pending = (alert for alert in self._open.values() if alert.state is AlertState.PENDING)
        self._close(
            alert for alert in pending if alert.rule in on_windows and has_new_model(alert.segment)
        )

    def tidy(self) -> None:
        """Close the alerts of rules that are gone, and report what an ended silence kept back."""
        Holding(self._tx, self._stream.name, self._now).review()
        names = {rule.name for rule in self._stream.settings.rules} | set(Builtin)
        self._close(alert for alert in self._open.values() if alert.rule not in names)
        alerts.forget_other_tracks(self._tx, self._stream.name, names)
        for alert in list(self._open.values()):
            if self._is_news(alert):
                self._store(alert)
        self._announce()

    def _follow(self, rule: Rule, track: Track, reading: Reading) -> None:
        before = self._open.get((rule.name, reading.segment))
        alert = follow(before, self._stream.name, rule, track, reading)
        if alert is None:
            self._close([before] if before else [])
        elif alert.state is AlertState.FIRING and not (before and before.fired_at):
            self._store(self._explained(alert, rule, track, reading))
        elif alert != before:
            self._store(alert)

    def _explained(self, alert: Alert, rule: Rule, track: Track, reading: Reading) -> Alert:
        if rule.watches_health:
            return alert
        behind = windows.by_id(self._tx, [each for group in track.windows for each in group])
        explanation = explain(track, reading, behind)
        values = alerts.extreme_values(self._tx, alert, TOP, highest=rule.above is not None)
        values |= {} if alert.value is None else {alert.segment: alert.value}
        if any(values):
            explanation["segments"] = top_segments(values, rule)
        return replace(alert, explanation=explanation, diagnosis_due=True)

    def _close(self, closing: Iterable[Alert]) -> None:
        for alert in list(closing):
            if alert.state is AlertState.PENDING:
                alerts.discard(self._tx, self._open.pop((alert.rule, alert.segment)))
            else:
                self._store(replace(alert, state=AlertState.RESOLVED, resolved_at=self._now))

    def _is_news(self, alert: Alert) -> bool:
        if alert.state is AlertState.RESOLVED:
            return alert.notified
        is_untold = alert.state is AlertState.FIRING and not alert.notified
        return is_untold and not is_covered(self._silences, alert.rule, alert.segment)

    def _store(self, alert: Alert) -> None:
        is_news = self._is_news(alert)
        alert = alerts.save(self._tx, replace(alert, notified=alert.notified or is_news))
        self._open[alert.rule, alert.segment] = alert
        if alert.state is AlertState.RESOLVED:
            del self._open[alert.rule, alert.segment]
        if is_news:
            self._news.append(alert)

    def _announce(self) -> None:
        """Messages say what happens next, so they are worded once every change is stored."""
        news, self._news = self._news, []
        announce_alerts(self._tx, self._stream, news, self._now)
