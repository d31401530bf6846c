"""Alerts, and what rules remember between windows."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from monitor.domain.alerts import EVERY_SEGMENT, Alert, AlertState, SilencePeriod, Track
from monitor.domain.windows import Carry
from monitor.store.database import Database, Row, Transaction, save_row, upsert
from monitor.store.paging import between, in_time_order
from monitor.store.schema import tables
from monitor.store.schema.tables import alerts, carries, tracks

RuleAndSegment = tuple[str, str]

_IS_UNRESOLVED = alerts.c.state.in_([AlertState.PENDING, AlertState.FIRING])


def save(tx: Transaction, alert: Alert) -> Alert:
    return replace(alert, id=save_row(tx, alerts, vars(alert)))


def discard(tx: Transaction, alert: Alert) -> None:
    tx.execute(alerts.delete().filter_by(id=alert.id))


def find(tx: Transaction, alert_id: int) -> Alert | None:
    row = tx.execute(alerts.select().filter_by(id=alert_id)).first()
    return from_row(row) if row else None


def unresolved(
    tx: Transaction, stream: str, segments: Collection[str] | None = None, **equal: Any
) -> list[Alert]:
    """The pending and firing alerts. `equal` filters by column."""
    query = alerts.select().filter_by(stream=stream, **equal).where(_IS_UNRESOLVED)
    if segments is not None:
        query = query.where(alerts.c.segment.in_(segments))
    return [from_row(row) for row in tx.execute(query.order_by(alerts.c.id))]


def extreme_values(tx: Transaction, alert: Alert, count: int, *, highest: bool) -> dict[str, float]:
    """By segment, of the other unresolved alerts of this one's rule."""
    c = alerts.c
    query = sa.select(c.segment, c.value).filter_by(stream=alert.stream, rule=alert.rule)
    query = query.where(_IS_UNRESOLVED, c.value.is_not(None), c.segment != alert.segment)
    rows = tx.execute(query.order_by(c.value.desc() if highest else c.value, c.id).limit(count))
    return {row.segment: row.value for row in rows}


def undiagnosed(tx: Transaction, stream: str, limit: int) -> list[Alert]:
    """The first that await their diagnosis."""
    query = alerts.select().filter_by(stream=stream, diagnosis_due=True).order_by(alerts.c.id)
    return [from_row(row) for row in tx.execute(query.limit(limit))]


def undiagnosed_ids(tx: Transaction, stream: str) -> set[int]:
    return set(tx.scalars(sa.select(alerts.c.id).filter_by(stream=stream, diagnosis_due=True)))


def set_diagnosis(tx: Transaction, alert_id: int, diagnosis: Mapping[str, Any]) -> None:
    """The caller holds the stream's lock, since rules save whole alerts."""
    tx.execute(alerts.update().filter_by(id=alert_id).values(diagnosis=diagnosis))


def close_diagnoses(tx: Transaction, ids: Collection[int]) -> None:
    """The caller holds the stream's lock."""
    done = alerts.update().filter_by(id=sa.bindparam("alert")).values(diagnosis_due=False)
    if ids:
        tx.execute(done, [{"alert": each} for each in ids])


def diagnosed_before(tx: Transaction, alert: Alert, limit: int) -> list[Alert]:
    """The stream's latest earlier alerts that have a diagnosis."""
    c = alerts.c
    query = alerts.select().filter_by(stream=alert.stream).where(c.time <= alert.time)
    query = query.where(c.diagnosis.is_not(None)).order_by(c.time.desc())
    return [from_row(row) for row in tx.execute(query.limit(limit))]


def segments_alongside(tx: Transaction, alert: Alert, since: datetime) -> set[str]:
    """Those on which the same rule was pending or firing between then and the alert's end."""
    c = alerts.c
    query = sa.select(c.segment).filter_by(stream=alert.stream, rule=alert.rule)
    query = query.where(c.resolved_at.is_(None) | (c.resolved_at > since))
    if alert.resolved_at:
        query = query.where(c.time <= alert.resolved_at)
    return set(tx.scalars(query))


def lasting_past(tx: Transaction, stream: str, time: datetime | None) -> list[Alert]:
    """The alerts that were not yet resolved at `time`, oldest first."""
    query = alerts.select().filter_by(stream=stream).order_by(alerts.c.time)
    if time:
        query = query.where(alerts.c.resolved_at.is_(None) | (alerts.c.resolved_at > time))
    return [from_row(row) for row in tx.execute(query)]


def history(
    database: Database, streams: Iterable[str], since: datetime | None, until: datetime | None
) -> Iterator[Alert]:
    return map(from_row, in_time_order(database, alerts, between(alerts, since, until), streams))


def from_row(row: Row) -> Alert:
    return Alert(**{**row._asdict(), "state": AlertState(row.state)})


def load_tracks(
    tx: Transaction, stream: str, segments: Collection[str]
) -> dict[RuleAndSegment, Track]:
    query = tracks.select().filter_by(stream=stream).where(tracks.c.segment.in_(segments))
    return {(row.rule, row.segment): row.track for row in tx.execute(query)}


def save_tracks(tx: Transaction, stream: str, changed: Mapping[RuleAndSegment, Track]) -> None:
    rows = [
        {"stream": stream, "rule": rule, "segment": segment, "track": track}
        for (rule, segment), track in changed.items()
    ]
    upsert(tx, tracks, *rows)


def forget_other_tracks(tx: Transaction, stream: str, rules: Collection[str]) -> None:
    tx.execute(tracks.delete().filter_by(stream=stream).where(tracks.c.rule.not_in(rules)))


def load_carries(tx: Transaction, stream: str, segments: Collection[str]) -> dict[str, Carry]:
    query = carries.select().filter_by(stream=stream).where(carries.c.segment.in_(segments))
    return {
        row.segment: Carry(row.generation, row.fingerprint, row.began, row.window_ids, row.tally)
        for row in tx.execute(query)
    }


def replace_carries(
    tx: Transaction, stream: str, segments: Collection[str], kept: Mapping[str, Carry]
) -> None:
    tx.execute(carries.delete().filter_by(stream=stream).where(carries.c.segment.in_(segments)))
    upsert(tx, carries, *({"stream": stream, "segment": s, **vars(c)} for s, c in kept.items()))


def silence(tx: Transaction, stream: str, given: SilencePeriod) -> None:
    """One that has already ended lifts the silence that it replaces."""
    upsert(tx, tables.silences, {"stream": stream, **vars(given)})


def silences(tx: Transaction, stream: str, now: datetime) -> list[SilencePeriod]:
    """Those in force."""
    c = tables.silences.c
    query = sa.select(c.rule, c.segment, c.until).where(c.stream == stream, c.until > now)
    return [SilencePeriod(*row) for row in tx.execute(query.order_by(c.rule, c.segment))]


def silenced(tx: Transaction, stream: str, now: datetime) -> dict[str, datetime]:
    """The rules that notify nobody of any segment, and until when."""
    found = silences(tx, stream, now)
    return {each.rule: each.until for each in found if each.segment == EVERY_SEGMENT}
