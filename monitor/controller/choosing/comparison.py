"""Comparing a stream's models on the inputs of some stored windows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime

from monitor.domain.decisions import Decision, Outcome
from monitor.domain.records import Batch
from monitor.domain.swaps import Evidence
from monitor.domain.windows import Window
from monitor.runtime.reread import reread
from monitor.runtime.stream import Stream
from monitor.scoring.comparing.ranking import rank


def compare(
    stream: Stream,
    active: str,
    windows: Sequence[Window],
    *,
    quarantined: Mapping[str, datetime] | None = None,
    only: Collection[str] | None = None,
) -> tuple[Decision, Evidence]:
    found_inputs = reread(stream, windows, stream.settings.swap.max_samples)
    if found_inputs.shortfall:
        decision = Decision(Outcome.UNKNOWN, active, found_inputs.shortfall)
    else:
        decision = rank_inputs(stream, active, found_inputs.batches, quarantined or {}, only=only)
    evidence = Evidence(
        strategy=decision.strategy,
        samples=found_inputs.samples,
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
