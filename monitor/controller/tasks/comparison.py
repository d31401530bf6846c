"""Comparing a stream's models on the inputs of some stored windows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from monitor.domain.decisions import Candidate, Decision, Outcome
from monitor.domain.records import OVERFLOW_SEGMENT
from monitor.domain.signals import Scores, Signal
from monitor.domain.swaps import Evidence
from monitor.domain.windows import Window
from monitor.runtime.late_labels import LateLabels
from monitor.runtime.reread import Reread, reread
from monitor.runtime.stream import Stream
from monitor.scoring.comparing.ranking import Part, rank_parts


class SampledWindows(NamedTuple):
    """Windows that stand for a share of the traffic, each cut down to the samples to read."""

    share: float
    windows: Sequence[Window]
    labels: LateLabels


def compare(
    stream: Stream,
    active: str,
    samples: Sequence[SampledWindows],
    *,
    quarantined: Mapping[str, datetime] | None = None,
    only: Collection[str] | None = None,
) -> tuple[Decision, Evidence]:
    most = stream.settings.swap.max_samples
    found = [reread(stream, each.windows, most, each.labels) for each in samples]
    if shortfall := _shortfall(samples, found):
        decision = Decision(Outcome.UNKNOWN, active, shortfall)
    else:
        parts = [Part(s.share, f.batches) for s, f in zip(samples, found, strict=True) if f.batches]
        decision = rank_inputs(stream, active, parts, quarantined or {}, only=only)
    evidence = Evidence(
        strategy=decision.strategy,
        samples=sum(each.samples for each in found),
        windows=tuple(sorted(window.id for each in samples for window in each.windows)),
        candidates=decision.candidates,
    )
    return decision, evidence


def rank_inputs(
    stream: Stream,
    active: str,
    parts: Sequence[Part],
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
    return rank_parts(
        stream.scorers,
        active,
        parts,
        stream.settings.swap.selection,
        excluded=excluded,
        only=only,
        needs_baseline=any(rule.needs_baseline for rule in stream.settings.built_rules),
        on_progress=on_progress,
    )


def would_fire(stream: Stream, candidate: Candidate) -> bool:
    """Whether a rule with `select_model` would find fault with its scores."""
    names = (Signal.ADJUSTED_DRIFT, Signal.P_VALUE, Signal.ESTIMATED_ACCURACY)
    scores = Scores(candidate.drift, {}, {name: getattr(candidate, name) for name in names})
    return any(
        rule.select_model and value is not None and not rule.recovered_at(value)
        for rule in stream.settings.built_rules
        for value in [rule.value(scores)]
    )


def _shortfall(samples: Sequence[SampledWindows], found: Sequence[Reread]) -> str | None:
    """Why the inputs do not stand for the traffic: too few, or none from a tenth of it."""
    if samples and (largest := max(found, key=lambda each: each.samples)).shortfall:
        return largest.shortfall
    unseen: dict[str, float] = {}
    for sample, inputs in zip(samples, found, strict=True):
        seen = {batch.segment for batch in inputs.batches} | {OVERFLOW_SEGMENT}
        total = sum(window.samples for window in sample.windows)
        for window in (each for each in sample.windows if each.segment not in seen):
            share = sample.share * window.samples / total
            unseen[window.segment] = unseen.get(window.segment, 0) + share
    if (missing := sum(unseen.values())) > 0.1:
        worst = max(unseen, key=unseen.__getitem__)
        return (
            f"the inputs of {missing:.0%} of the traffic, such as segment {worst!r}, are gone from "
            "the source or were never forwarded"
        )
    return None
