"""Whether to swap, and to which model, once every candidate has been scored."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from monitor.domain.decisions import Candidate, Decision, Outcome
from monitor.selection.accuracy import Estimate, Gain

Strategy = Literal["guarded", "lowest_drift"]

KNOWN_GOOD_P_VALUE = 0.05
"""Inputs with a `p_value` above this look like the active model's reference."""

SURE_HARM, COLLAPSE = 0.9, 0.5
"""A model is harmed if its interval, or else its estimate, is under this share of the usual.

The interval of a model that has collapsed onto one class always spans a window of that class.
"""

WINDOWS_TO_REPAY = 3
"""A narrow model must gain, in this many windows, what it loses in the one that ends its stay."""

USEFUL_SHARE = 0.2
"""A model is of no use until it is this far along from guessing to its validation accuracy."""


@dataclass(frozen=True)
class SelectionPolicy:
    strategy: Strategy = "guarded"
    min_gain: float = 0.1  # by drift: a share of the active model's drift
    accuracy_floor: float = 0.8  # times the active model's validation accuracy
    min_accuracy_gain: float = 0.02  # guarded: a fraction, so 0.02 is two points
    same_classes: bool = True


@dataclass(frozen=True)
class AccuracyEvidence:
    """What soft labels say of the models that they could judge."""

    active: Estimate
    usual: float | None  # the active model's accuracy on known-good data of this class mix
    gains: Mapping[str, Gain]  # of other models over the active one
    chance: float = 0.0  # the accuracy of guessing
    # What each model would lose once the active one's usual classes return, for not knowing some.
    exposures: Mapping[str, float] = field(default_factory=dict)
    # The models that are so far from their own data, and further than the active one, that they
    # may have collapsed onto a few classes.
    suspects: frozenset[str] = frozenset()

    @property
    def harmed(self) -> bool:
        if self.usual is None:
            return False
        value, _, high = self.active
        return high < SURE_HARM * self.usual or value < COLLAPSE * self.usual


def by_drift(active: str, candidates: Iterable[Candidate], policy: SelectionPolicy) -> Decision:
    """The rule of Lee et al.: the lowest drift wins, if it is lower by enough."""
    ranked = _lowest_drift_first(candidates)
    current = next(each for each in ranked if each.name == active)

    def decide(outcome: Outcome, reason: str, choice: str = active) -> Decision:
        return Decision(outcome, choice, reason, ranked, "lowest_drift")

    if current.drift is None:
        cause = current.excluded or "its drift is not finite"
        return decide(Outcome.UNKNOWN, f"{active} could not be scored, so it stays: {cause}")

    rivals = [each for each in ranked if each is not current and each.excluded is None]
    if not rivals or (drift := rivals[0].drift) is None:
        finding = _no_rival(ranked, current)
    elif drift >= current.drift:
        finding = (
            f"{active} has the lowest drift of the eligible models, {current.drift:.3g}; "
            f"next is {rivals[0].name} with {drift:.3g}"
        )
    else:
        gain = 1 - drift / current.drift
        finding = (
            f"{rivals[0].name} has {gain:.0%} less drift than {active} "
            f"({drift:.3g} against {current.drift:.3g})"
        )
        if gain >= policy.min_gain or math.isclose(gain, policy.min_gain):
            return decide(Outcome.SWAP, finding, rivals[0].name)
        finding += f", and a swap needs {policy.min_gain:.0%}"

    if _looks_known_good(current):
        return decide(Outcome.STAY, f"{finding}; the inputs look like {active}'s reference")
    return decide(Outcome.NO_FIT, finding)


def by_accuracy(
    active: str,
    candidates: Iterable[Candidate],
    evidence: AccuracyEvidence,
    policy: SelectionPolicy,
) -> Decision:
    """Guarded selection: the highest estimated accuracy wins, if its gain is large and sure."""
    accuracy = evidence.active.value
    estimates = {active: accuracy} | {
        name: min(max(accuracy + gain.value, 0), 1) for name, gain in evidence.gains.items()
    }
    ranked = _lowest_drift_first(
        replace(each, estimated_accuracy=estimates.get(each.name)) for each in candidates
    )
    current = next(each for each in ranked if each.name == active)

    def decide(outcome: Outcome, reason: str, choice: str = active) -> Decision:
        return Decision(outcome, choice, reason, ranked, "guarded")

    rivals = [each for each in ranked if each.name in evidence.gains and each.excluded is None]
    doubts = []
    for rival in sorted(rivals, key=lambda each: -estimates[each.name]):
        gain = evidence.gains[rival.name]
        if (doubt := _doubt(rival, current, evidence, policy)) is None:
            reason = (
                f"{rival.name} should be {_points(gain.value)} more accurate than {active} on "
                f"these inputs (an estimated {estimates[rival.name]:.0%} against {accuracy:.0%})"
            )
            return decide(Outcome.SWAP, reason, rival.name)
        doubts.append(doubt)

    finding = doubts[0] if doubts else _no_rival(ranked, current)
    if evidence.harmed:
        return decide(
            Outcome.NO_FIT,
            f"{active} has fallen from {evidence.usual:.0%} to an estimated {accuracy:.0%} "
            f"accuracy and needs retraining: {finding}",
        )
    span = f"{evidence.active.low:.0%} to {evidence.active.high:.0%}"
    return decide(
        Outcome.STAY, f"{active} is an estimated {accuracy:.0%} accurate ({span}); {finding}"
    )


def _lowest_drift_first(candidates: Iterable[Candidate]) -> tuple[Candidate, ...]:
    return tuple(sorted(candidates, key=lambda each: (each.drift is None, each.drift or 0.0)))


def _looks_known_good(model: Candidate) -> bool:
    return model.p_value is not None and model.p_value > KNOWN_GOOD_P_VALUE


def _doubt(
    rival: Candidate, current: Candidate, evidence: AccuracyEvidence, policy: SelectionPolicy
) -> str | None:
    """Why the rival's gain does not justify a swap, or None if it does."""
    gain = evidence.gains[rival.name]
    if not all(map(math.isfinite, gain)):
        return f"{rival.name}'s accuracy could not be estimated"
    if gain.value <= 0:
        return "no eligible candidate does better"
    estimate, at_best = evidence.active.value + gain.value, rival.accuracy or current.accuracy or 1
    if estimate < evidence.chance + USEFUL_SHARE * (at_best - evidence.chance):
        return f"the best candidate, {rival.name}, is little better than guessing ({estimate:.0%})"
    claim = f"the best candidate, {rival.name}, would gain {_points(gain.value)}"
    if gain.value < policy.min_accuracy_gain:
        return f"{claim}, and a swap needs {_points(policy.min_accuracy_gain)}"
    exposure = evidence.exposures.get(rival.name, 0.0)
    if gain.value * WINDOWS_TO_REPAY < exposure:
        return f"{claim}, but lose {_points(exposure)} when the classes that it lacks return"
    if gain.value <= gain.error:
        return f"{claim}, give or take {_points(gain.error)}"
    # A severe shift can make every input look like one class, and a model that has collapsed onto
    # that class then seems the most accurate.
    if gain.at_usual_mix <= 0 and rival.name in evidence.suspects:
        return f"{claim} only if the class mix has truly changed, and it is far from its own data"
    return None


def _no_rival(ranked: tuple[Candidate, ...], current: Candidate) -> str:
    nearest = next((each for each in ranked if each is not current), None)
    if nearest is None:
        return f"there is no model but {current.name} to choose from"
    return f"no candidate is eligible ({nearest.name}: {nearest.excluded})"


def _points(fraction: float) -> str:
    return f"{100 * fraction:.1f} points"
