"""Which model serves which segment."""

from collections.abc import Collection, Mapping
from dataclasses import fields

import sqlalchemy as sa

from monitor.domain.assignment import Assignment
from monitor.domain.records import NO_SEGMENT
from monitor.domain.swaps import ActiveModel, StreamState
from monitor.store import streams
from monitor.store.database import Transaction, upsert
from monitor.store.schema import tables
from monitor.store.schema.tables import segment_models

_COLUMNS = [segment_models.c[field.name] for field in fields(ActiveModel)]


def read(tx: Transaction, stream: str) -> Assignment:
    """Raises `NotFound`."""
    state, known = streams.get(tx, stream), streams.known_segments(tx, stream)
    unnamed = sa.select(tables.windows.c.id).filter_by(stream=stream, segment=NO_SEGMENT)
    if tx.scalar(unnamed.limit(1)):
        known.add(NO_SEGMENT)
    return Assignment(state, of(tx, state).own, frozenset(known))


def of(tx: Transaction, state: StreamState, segments: Collection[str] | None = None) -> Assignment:
    """Cheaper than `read`: it answers only for these segments, and lacks `known`."""
    query = sa.select(segment_models.c.segment, *_COLUMNS).filter_by(stream=state.name)
    if segments is not None:
        query = query.where(segment_models.c.segment.in_(segments))
    return Assignment(state, {name: ActiveModel(*row) for name, *row in tx.execute(query)})


def save(tx: Transaction, before: Assignment, after: Assignment) -> None:
    name, was = after.stream.name, vars(before.stream)
    if changes := {key: value for key, value in vars(after.stream).items() if value != was[key]}:
        streams.update(tx, name, **changes)
    remove(tx, name, before.own.keys() - after.own.keys())
    changed = (each for each in sorted(after.own.items()) if before.own.get(each[0]) != each[1])
    upsert(tx, segment_models, *({"stream": name, "segment": s, **vars(a)} for s, a in changed))


def remove(tx: Transaction, stream: str, segments: Collection[str]) -> None:
    if segments:
        theirs = segment_models.c.segment.in_(segments)
        tx.execute(segment_models.delete().filter_by(stream=stream).where(theirs))


def models_in_use(tx: Transaction, state: StreamState) -> Mapping[str, set[str]]:
    """The versions of each, the default model first."""
    c, found = segment_models.c, {state.model: {state.version}}
    query = sa.select(c.model, c.version).filter_by(stream=state.name).distinct()
    for model, version in sorted(map(tuple, tx.execute(query))):
        found.setdefault(model, set()).add(version)
    return found


def has_strays(tx: Transaction, stream: str) -> bool:
    """Whether it holds unpinned segments that the stream has forgotten."""
    c, known = segment_models.c, tables.segments.c
    is_known = sa.exists().where(known.stream == stream, known.segment == c.segment)
    query = sa.select(c.generation).where(c.stream == stream, ~c.pinned, c.segment != NO_SEGMENT)
    return tx.scalar(query.where(~is_known).limit(1)) is not None


def generation_of(stream: str, segment: sa.ColumnElement[str]) -> sa.ColumnElement[int]:
    """In SQL, the generation that the segment's current windows have."""
    own, state = segment_models.c, tables.streams.c
    mine = sa.select(own.generation).where(own.stream == stream, own.segment == segment)
    default = sa.select(state.default_generation).where(state.name == stream)
    mine = mine.correlate_except(segment_models)
    return sa.func.coalesce(mine.scalar_subquery(), default.scalar_subquery())
