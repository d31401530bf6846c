"""Giving a selection one more candidate, derived from its inputs, when no model fits them."""

import statistics
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from monitor.controller.adapting.deriver import Deriver
from monitor.controller.tasks.comparison import SampledWindows, would_fire
from monitor.domain.decisions import Decision, Outcome
from monitor.domain.swaps import Evidence
from monitor.runtime.lease import Leadership
from monitor.runtime.stream import Stream
from monitor.scoring.adapting.usable import NotAdapted


def decide_with_adaptation(
    claim: Leadership,
    stream: Stream,
    deriver: Deriver,
    samples: Sequence[SampledWindows],
    quarantined: Collection[str],
    decide: Callable[[], tuple[Decision, Evidence]],
) -> tuple[Decision, Evidence]:
    """`decide` compares the zoo as it stands. A derived model that loses there is not kept."""
    decision, evidence = decide()
    zoo, best = stream.scorers.zoo, decision.candidate(decision.choice)
    if decision.outcome is Outcome.UNKNOWN or best is None:
        return decision, evidence
    if decision.outcome is Outcome.SWAP and not would_fire(stream, best):
        return decision, evidence
    for each in decision.candidates:
        if each.name in quarantined and zoo.derived(each.name) and not would_fire(stream, each):
            why = f"{each.name} was made for such inputs, and rolled back"
            return without_adapting(decision, why), evidence

    parent = origin.parent if (origin := zoo.derived(best.name)) else best.name
    try:
        model = deriver.derive(claim, parent, max(samples, key=_need).windows)
    except NotAdapted as why_not:
        return without_adapting(decision, str(why_not)), evidence
    again, new_evidence = decide()
    if again.choice != model.name:
        deriver.discard(claim, model)
        why = f"one derived from {parent} did no better on all the traffic"
        return without_adapting(decision, why), evidence
    deriver.keep(claim, model)
    reason = f"{model.name} was derived from {parent}: {model.reason}"
    return replace(again, reason=reason), new_evidence


def _need(sample: SampledWindows) -> float:
    """One model is derived, for the part of the traffic that has shifted most, by its share."""
    drifts = [window.scores.drift or 0.0 for window in sample.windows]
    return sample.share * statistics.fmean(drifts or [0.0])


def without_adapting(decision: Decision, why: str) -> Decision:
    return replace(decision, reason=f"{decision.reason}; no model was adapted: {why}")
