"""Listing a stream's baselines, and going back to an earlier one."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from monitor.controller.operator import Operator
from monitor.store import audit, baselines, streams
from monitor.store.baselines import BaselineInfo
from monitor.store.database import Transaction

Standing = Literal["current", "earlier"]


@dataclass(frozen=True)
class ListedBaseline:
    id: str
    stream: str
    model: str
    segment: str
    time: datetime
    samples: int
    labelled: bool
    state: Standing
    stale: bool  # of the active model, but for other weights or settings than it has now


def listed(tx: Transaction, stream: str) -> list[ListedBaseline]:
    active = streams.find(tx, stream)

    def entry(info: BaselineInfo, state: Standing) -> ListedBaseline:
        needed = active.fingerprint if active and active.model == info.model else None
        stale = needed not in (None, info.fingerprint)
        facts = (info.model, info.segment, info.time, info.samples, info.labelled)
        return ListedBaseline(info.id, stream, *facts, state, stale)

    found = [entry(info, "current") for info in baselines.catalogue(tx, stream)]
    found += (entry(info, "earlier") for info in baselines.earlier(tx, stream))
    return sorted(found, key=lambda each: (each.model, each.segment, each.time))


def restore(operator: Operator, baseline_id: str) -> None:
    """Put an earlier baseline back in use. Raises `NotFound`."""
    _change(operator, "restore-baseline", baselines.restore, baseline_id)


def drop(operator: Operator, baseline_id: str) -> None:
    """Stop using a baseline, which can still be restored. Raises `NotFound`."""
    _change(operator, "drop-baseline", baselines.drop, baseline_id)


def _change(
    operator: Operator,
    action: str,
    change: Callable[[Transaction, str, str], BaselineInfo],
    baseline_id: str,
) -> None:
    # `Operator.audited` needs a stream that has run, and calibration comes before that.
    with operator.write() as tx:
        info = change(tx, operator.stream, baseline_id)
        about = {"baseline": info.id, "model": info.model, "segment": info.segment}
        audit.record(tx, operator.stream, operator.actor, action, operator.clock(), **about)
