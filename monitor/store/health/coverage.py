"""What rules last saw of each segment, and the samples of segments that they never saw."""

from collections.abc import Iterable

from monitor.alerts.lifecycle import Reading
from monitor.store.database import Transaction, upsert
from monitor.store.schema.tables import last_readings


def note_readings(tx: Transaction, stream: str, readings: Iterable[Reading]) -> None:
    """The scores of a run of undersized windows are stored nowhere else."""
    rows = {
        reading.segment: {
            "stream": stream,
            "segment": reading.segment,
            "generation": reading.generation,
            "window_id": max(reading.window_ids),
            "is_merged": len(reading.window_ids) > 1,
            "drift": reading.scores.drift,
            "signals": dict(reading.scores.signals),
        }
        for reading in readings
    }
    upsert(tx, last_readings, *rows.values())
