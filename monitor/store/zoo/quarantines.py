"""The models that may not be selected for a while, for a whole stream or for some segments."""

from datetime import datetime

from monitor.domain.swaps import Scope
from monitor.store.database import Transaction, upsert
from monitor.store.schema.tables import quarantines, segment_quarantines


def add(tx: Transaction, stream: str, model: str, until: datetime, segments: Scope = None) -> None:
    row = {"stream": stream, "model": model, "until": until}
    if segments is None:
        upsert(tx, quarantines, row)
    else:
        upsert(tx, segment_quarantines, *({**row, "segment": name} for name in segments))


def lift(tx: Transaction, stream: str, model: str, segments: Scope) -> None:
    own = segment_quarantines.delete().filter_by(stream=stream, model=model)
    if segments is None:
        tx.execute(quarantines.delete().filter_by(stream=stream, model=model))
    tx.execute(own if segments is None else own.where(segment_quarantines.c.segment.in_(segments)))


def of_stream(tx: Transaction, stream: str, now: datetime) -> dict[str, datetime]:
    """Each model, and until when."""
    query = quarantines.select().where(quarantines.c.stream == stream, quarantines.c.until > now)
    return {row.model: row.until for row in tx.execute(query)}


def by_segment(tx: Transaction, stream: str, now: datetime) -> dict[str, dict[str, datetime]]:
    """Without those of the whole stream."""
    c, found = segment_quarantines.c, dict[str, dict[str, datetime]]()
    for row in tx.execute(segment_quarantines.select().where(c.stream == stream, c.until > now)):
        found.setdefault(row.segment, {})[row.model] = row.until
    return found
