"""Reports of what the database holds: an alert, or a time range."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from monitor.alerts.wording import cause_of
from monitor.config.stream.settings import StreamSettings
from monitor.domain.alerts import Alert
from monitor.domain.errors import MonitorError, UsageError
from monitor.domain.signals import Signal
from monitor.examples import episodes
from monitor.examples.gallery import Example, Gallery, gather
from monitor.examples.kept import kept_examples
from monitor.incidents.surroundings import began
from monitor.offline.report.charts import ChartPoint, chart, signals_for
from monitor.offline.report.page import Exhibit, ReportPage, ReportTable
from monitor.runtime.stream import Stream
from monitor.store import alerts, swaps
from monitor.store.charts import series
from monitor.store.charts.resolution import Scope
from monitor.store.database import Database

_POINTS = 240
_ROWS = 100
_SEGMENTS = 20
_LEAST_MARGIN = timedelta(seconds=10)


def alert_report(
    database: Database,
    stream: Stream,
    alert: Alert,
    diagnosis: Mapping[str, Any] | None,
    with_examples: bool,
    now: datetime,
) -> ReportPage:
    where = f"{alert.stream}, segment {alert.segment}" if alert.segment else alert.stream
    page = ReportPage(f"{alert.rule} on {where}", now, lead=alert.summary, diagnosis=diagnosis)
    start = began(alert)
    with database.read() as tx:
        first, last = series.extent(tx, alert.stream)
        fix, stretch = episodes.fix_for(tx, alert), episodes.of_alert(tx, stream.settings, alert)
        gallery = kept_examples(tx, alert.stream, alert.id)
    page.facts = {
        "Alert": f"{alert.id}, {alert.state}, {alert.severity}",
        "Began (UTC)": start,
        "Fired": alert.fired_at,
        "Resolved": alert.resolved_at,
        "Model": alert.explanation.get("model"),
        "Decision": fix and f"{fix.id}, {fix.state}: {fix.reason}",
    }
    if with_examples and stretch:
        try:
            _exhibit(page, gallery or gather(database, stream, stretch))
        except MonitorError as error:
            page.notes.append(f"The examples could not be read: {error}")
    end = max(alert.resolved_at or last or now, start)
    margin = max(2 * (end - start), _LEAST_MARGIN)
    span = max(start - margin, min(first or start, start)), min(end + margin, max(last or end, end))
    _add_history(page, database, alert.stream, stream.settings, alert.segment or None, *span)
    page.tables.append(ReportTable("Scores", ["What the rule saw"], [[s] for s in cause_of(alert)]))
    return page


def range_report(
    database: Database,
    name: str,
    settings: StreamSettings,
    segment: str | None,
    since: datetime | None,
    until: datetime | None,
    now: datetime,
) -> ReportPage:
    with database.read() as tx:
        first, last = series.extent(tx, name)
    start, end = since or first or now, until or max(last or now, since or last or now)
    page = ReportPage(f"{name}, segment {segment}" if segment else name, now)
    page.facts = {"From (UTC)": start, "To": end}
    fired = _add_history(page, database, name, settings, segment, min(start, end), end)
    if not page.charts and not fired:
        raise UsageError("no windows of that time are stored; see `drift-monitor history`")
    firing = sum(alert.resolved_at is None for alert in fired)
    page.lead = "No alert fired in this time."
    if fired:
        latest = (each.diagnosis["summary"] for each in reversed(fired) if each.diagnosis)
        page.lead = f"Alerts in this time: {len(fired):,}, of which still firing: {firing:,}. "
        page.lead += f"The latest: {next(latest, fired[-1].summary)}"
    return page


def _exhibit(page: ReportPage, gallery: Gallery) -> None:
    def exhibits(examples: Sequence[Example]) -> list[Exhibit]:
        return [Exhibit(e.shown, e.prediction, e.confidence, e.record) for e in examples]

    sides = {"Most shifted": gallery.shifted, "Before": gallery.before}
    page.exhibits = {heading: exhibits(side) for heading, side in sides.items() if side}
    page.notes += filter(None, [gallery.missing])


def _add_history(
    page: ReportPage,
    database: Database,
    name: str,
    settings: StreamSettings,
    segment: str | None,
    start: datetime,
    end: datetime,
) -> list[Alert]:
    """Charts and tables. Returns the alerts that fired in that time."""
    scope = Scope(name, start, end, settings.window.policy.min_samples, segment)
    length, rules = max((end - start).total_seconds(), 1e-3), settings.built_rules

    def at(time: datetime) -> float:
        return (time - start).total_seconds() / length

    with database.read() as tx:
        overlapping = (each for each in alerts.lasting_past(tx, name, start) if each.time <= end)
        fired = [
            a for a in overlapping if a.fired_at and (not segment or a.segment in (segment, ""))
        ]
        spans = [(at(began(a)), at(a.resolved_at or end)) for a in fired[-_ROWS:]]
        ends = f"{start:%Y-%m-%d %H:%M:%S}", f"{end:%Y-%m-%d %H:%M:%S} UTC"
        for signal in signals_for(rules):
            if found := series.over_time(tx, scope, signal, _POINTS).points:
                points = [ChartPoint(at(time), s.min, s.mean, s.max) for time, s in found]
                page.charts.append(chart(signal, points, ends, rules, spans))
        by_segment = {} if segment else series.by_segment(tx, scope, Signal.DRIFT)[1]
    decisions = list(swaps.history(database, [name], start, end))
    ranked = sorted(by_segment.items(), key=lambda each: -each[1].max)
    tables = [
        ReportTable(
            "Alerts",
            ("Id", "Since", "Resolved", "Segment", "Rule", "What happened"),
            [(a.id, a.time, a.resolved_at, a.segment, a.rule, _told(a)) for a in fired[-_ROWS:]],
            len(fired[:-_ROWS]),
        ),
        ReportTable(
            "Decisions",
            ("Id", "Time", "From", "To", "State", "Reason"),
            [
                (s.id, s.time, s.from_model, s.to_model, s.state, s.reason)
                for s in decisions[-_ROWS:]
            ],
            len(decisions[:-_ROWS]),
        ),
        ReportTable(
            "Segments, by their highest drift",
            ("Segment", "Samples", "Mean drift", "Highest"),
            [(n, s.samples, s.mean, s.max) for n, s in ranked[:_SEGMENTS] if len(ranked) > 1],
            len(ranked[_SEGMENTS:]),
        ),
    ]
    page.tables += (table for table in tables if table.rows)
    return fired


def _told(alert: Alert) -> str:
    return str(alert.diagnosis["summary"]) if alert.diagnosis else alert.summary
