"""Joining delayed labels to the predictions that waited for them."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np
import structlog

from monitor.controller.alerting.evaluator import amend
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.moments import Integers, add_totals, totals_of
from monitor.domain.signals import LABELLED_SAMPLES
from monitor.domain.windows import Prediction
from monitor.drift.quality import label_values
from monitor.runtime.lease import Leadership
from monitor.runtime.stream import Stream
from monitor.scoring.scorer import label_signals
from monitor.store import labels as waiting
from monitor.store import windows
from monitor.store.database import Transaction

BATCH = 500

log = structlog.get_logger()


def join_labels(leadership: Leadership, stream: Stream, now: datetime) -> bool:
    """Join some labels, and give windows the accuracy that they show. Returns whether it did."""
    if (settings := stream.settings.labels) is None:
        return False
    with leadership.database.read() as tx:
        ids = waiting.matched_ids(tx, stream.name, BATCH)
    if ids:
        with leadership.write() as tx:
            _join(tx, stream.name, ids, now)
    # All labels at hand are joined first, since rules see a window's accuracy only once.
    if len(ids) == BATCH:
        return True
    with leadership.database.read() as tx:
        keys = waiting.unamended(tx, stream.name, BATCH)
    if keys:
        with leadership.write() as tx:
            totals = waiting.load_totals(tx, stream.name, keys)
            enough = min(settings.min_samples, stream.settings.window.samples)
            for window in windows.by_key(tx, stream.name, keys):
                signals = label_signals(totals[window.key])
                if signals.get(LABELLED_SAMPLES, 0) >= enough:
                    amend(tx, stream, window, signals, now)
            waiting.mark_amended(tx, stream.name, keys)
    return bool(ids or keys)


def _join(tx: Transaction, stream: str, ids: Sequence[str], now: datetime) -> None:
    gained: list[tuple[str, waiting.Totals, waiting.Joined]] = []
    for predictions, labels in waiting.take(tx, stream, ids):
        try:
            gained += list(_judged(predictions, labels))
        except BadRecord as error:
            record = predictions[0].record_id
            log.warning("labels do not fit", stream=stream, record=record, error=str(error))
    keys = {key for key, _, _ in gained}
    totals, stored = waiting.load_totals(tx, stream, keys), waiting.load_joined(tx, stream, keys)
    joined = {key: dict(stored.get(key, {})) for key in keys}
    for key, more, placed in gained:
        totals[key] = add_totals(totals.get(key, {}), more)
        joined[key].update(placed)
    waiting.save_totals(tx, stream, totals, joined, now)


def _judged(
    predictions: Sequence[Prediction], labels: Integers
) -> Iterator[tuple[str, waiting.Totals, waiting.Joined]]:
    samples = max(each.start + len(each.log_probs) for each in predictions)
    if len(labels) != samples:
        raise BadRecord(Cause.BAD_LABELS, f"{len(labels)} labels came for {samples} samples")
    for each in (each for each in predictions if len(each.log_probs)):
        own = labels[each.start : each.start + len(each.log_probs)]
        log_probs = np.maximum(each.log_probs, -1e4, dtype=np.float64)  # JSON has no infinity
        placed = {(each.record_id, at): label for at, label in enumerate(own.tolist(), each.start)}
        yield each.window_key, totals_of(label_values(log_probs, own)), placed
