"""Keeping an alert's examples in the database, for streams that ask for it."""

from datetime import datetime

from pydantic import TypeAdapter

from monitor.examples import episodes
from monitor.examples.gallery import Gallery, gather
from monitor.runtime.lease import Leadership
from monitor.runtime.stream import Stream
from monitor.store import alerts
from monitor.store.charts import galleries
from monitor.store.database import Transaction

_AS_JSON = TypeAdapter(Gallery)


def keep_examples(leadership: Leadership, stream: Stream, now: datetime) -> bool:
    """Keep those of one alert that has fired. Returns whether there was one."""
    database, settings = leadership.database, stream.settings
    if not settings.keep_examples:
        return False
    rules = [rule.name for rule in settings.built_rules if not rule.watches_health]
    with database.read() as tx:
        if (row := galleries.next_alert(tx, stream.name, rules)) is None:
            return False
        stretch = episodes.of_alert(tx, settings, alerts.from_row(row))
    gallery = gather(database, stream, stretch) if stretch else Gallery()
    with leadership.write() as tx:
        galleries.add(tx, stream.name, row.id, _AS_JSON.dump_python(gallery, mode="json"), now)
    return True


def kept_examples(tx: Transaction, stream: str, alert_id: int) -> Gallery | None:
    stored = galleries.find(tx, stream, alert_id)
    gallery = _AS_JSON.validate_python(stored) if stored else None
    return gallery if gallery and gallery.shifted else None
