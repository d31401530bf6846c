"""Comparing a stream's models on the inputs of some stored windows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime

from monitor.domain.decisions import Decision, Outcome
from monitor.domain.records import Batch
from monitor.domain.swaps import Evidence
from monitor.domain.windows import Window
from monitor.service.ranking import rank
from monitor.service.recall import recall
from monitor.service.stream import Stream


def contest(
    stream: Stream,
    active: str,
    windows: Sequence[Window],
    *,
    quarantined: Mapping[str, datetime] | None = None,
    only: Collection[str] | None = None,
) -> tuple[Decision, Evidence]:
    recalled = recall(stream, windows, stream.settings.swap.max_samples)
    if recalled.shortfall:
        decision = Decision(Outcome.UNKNOWN, active, recalled.shortfall)
    else:
        decision = rank_inputs(stream, active, recalled.batches, quarantined or {}, only=only)
    evidence = Evidence(
        strategy=decision.strategy,
        samples=recalled.samples,
        windows=tuple(window.id for window in windows),
        candidates=decision.candidates,
    )
    return decision, evidence


def rank_inputs(
    stream: Stream,
    active: str,
    batches: Sequence[Batch],
    quarantined: Mapping[str, datetime],
    *,
    only: Collection[str] | None = None,
    on_progress: Callable[[str], None] | None = None,
) -> Decision:
    """Selection as this stream's settings have it."""
    excluded = {
        name: f"rolled back, and quarantined until {until:%Y-%m-%d %H:%M} UTC"
        for name, until in quarantined.items()
    }
    return rank(
        stream.scorers,
        active,
        batches,
        stream.settings.swap.selection,
        excluded=excluded,
        only=only,
        needs_baseline=any(rule.needs_baseline for rule in stream.settings.built_rules),
        on_progress=on_progress,
    )
