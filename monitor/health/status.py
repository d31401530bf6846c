"""A stream at a glance, from the database alone."""

from dataclasses import dataclass
from datetime import datetime

from monitor.config.stream.settings import StreamSettings
from monitor.domain.alerts import AlertState
from monitor.domain.health import HealthProblem, HealthState, StreamHealth
from monitor.domain.records import OVERFLOW_SEGMENT
from monitor.domain.swaps import Phase
from monitor.health.facts import BaselineState, baseline_state, health_of
from monitor.runtime.circumstances import next_step
from monitor.runtime.lease import CONTROLLER
from monitor.store import alerts, intake, leases, streams, swaps, windows
from monitor.store.charts import latest
from monitor.store.database import Transaction
from monitor.store.intake import LAG_FRESH_FOR
from monitor.store.zoo import assignments, quarantines


@dataclass(frozen=True)
class StreamStatus:
    stream: str
    health: HealthState
    problems: tuple[HealthProblem, ...]
    active_model: str  # the default
    segment_models: dict[str, str]  # where another serves
    model_version: str | None  # None before the first run
    generation: int
    mode: str
    per_segment: bool
    pinned: bool
    pinned_segments: list[str]
    baseline: BaselineState
    drift: float | None  # of the window stored last, whatever its producer's clock says
    last_window_at: datetime | None
    last_read_at: datetime | None
    records: int
    samples: int
    rejected_records: int
    rejected_rows: int
    sampled_out_records: int
    lost_records: int
    lag: int | None
    segments: int
    segments_overflowed: bool
    firing_alerts: int
    awaiting_approval: int | None  # the swap's id
    next_step: str | None  # what a firing rule or a waiting swap leads to, or why to nothing
    silenced: dict[str, datetime]
    quarantined: dict[str, datetime]
    segment_quarantines: dict[str, dict[str, datetime]]
    controller: str | None  # the host that holds the lease


def stream_status(
    tx: Transaction,
    name: str,
    settings: StreamSettings,
    now: datetime,
    health: StreamHealth | None = None,
    models: int | None = None,
) -> StreamStatus:
    """`health` spares judging it again, for a caller that has judged all streams at once.

    `models` is the size of the zoo, if it is known.
    """
    health = health or health_of(tx, {name: settings})[name]
    state, counts = streams.find(tx, name), intake.counts(tx, name)
    model = state.model if state else settings.model
    newest = next(iter(windows.newest(tx, name, 1)), None)
    segments = streams.known_segments(tx, name)
    awaiting = [swap.id for swap in swaps.unfinished(tx, name) if swap.phase is Phase.APPROVAL]
    assignment = assignments.of(tx, state) if state else None
    own = assignment.own if assignment else {}
    controller = leases.holder(tx, CONTROLLER)
    return StreamStatus(
        stream=name,
        health=health.state,
        problems=health.problems,
        active_model=model,
        segment_models=assignment.segment_models if assignment else {},
        model_version=state.version if state else None,
        generation=state.generation if state else 0,
        mode=settings.swap.mode,
        per_segment=settings.swap.per_segment,
        pinned=bool(state and state.pinned),
        pinned_segments=sorted(segment for segment, active in own.items() if active.pinned),
        baseline=baseline_state(tx, name, model, state.fingerprint if state else None),
        drift=latest.last_drift(tx, name),
        last_window_at=newest.time if newest else None,
        last_read_at=counts.last_read_at,
        records=counts.records,
        samples=counts.samples,
        rejected_records=counts.rejected,
        rejected_rows=counts.rejected_rows,
        sampled_out_records=counts.sampled_out,
        lost_records=counts.lost,
        lag=intake.lag(tx, name, now - LAG_FRESH_FOR),
        segments=len(segments - {OVERFLOW_SEGMENT}),
        segments_overflowed=OVERFLOW_SEGMENT in segments,
        firing_alerts=len(alerts.unresolved(tx, name, state=AlertState.FIRING)),
        awaiting_approval=max(awaiting, default=None),
        next_step=next_step(tx, name, settings, now, models),
        silenced=alerts.silenced(tx, name, now),
        quarantined=quarantines.of_stream(tx, name, now),
        segment_quarantines=quarantines.by_segment(tx, name, now),
        controller=controller.host if controller else None,
    )
