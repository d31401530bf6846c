"""Selection: score the zoo on the same inputs, and say which model should serve them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

from monitor.domain.decisions import Candidate, Decision, Outcome
from monitor.domain.records import Batch
from monitor.scoring.comparing.gains import weigh
from monitor.scoring.comparing.model_pass import (
    FEWEST_JUDGED,
    Inputs,
    ModelPass,
    run_model_on_each,
)
from monitor.scoring.scorer import Scorers
from monitor.selection.choice import SelectionPolicy, by_accuracy, by_drift
from monitor.selection.eligibility import class_difference, objection
from monitor.selection.pooling import pool_candidate, pool_evidence

_NO_PREDICTIONS = "it gives no class probabilities, so its accuracy cannot be estimated"


class Part(NamedTuple):
    """Inputs that stand for a share of the traffic."""

    share: float
    batches: Sequence[Batch]


class _Scored(NamedTuple):
    """The zoo's passes over one part."""

    inputs: Inputs
    current: ModelPass
    others: Sequence[ModelPass]

    @property
    def rivals(self) -> list[ModelPass]:
        return [each for each in self.others if _comparable(each, self.current, self.inputs)]


def rank(
    scorers: Scorers, active: str, batches: Sequence[Batch], policy: SelectionPolicy, **options: Any
) -> Decision:
    """`rank_parts`, for inputs that are all of one kind."""
    return rank_parts(scorers, active, [Part(1.0, batches)], policy, **options)


def rank_parts(
    scorers: Scorers,
    active: str,
    parts: Sequence[Part],
    policy: SelectionPolicy,
    *,
    excluded: Mapping[str, str] = MappingProxyType({}),
    only: Collection[str] | None = None,
    needs_baseline: bool = False,
    on_progress: Callable[[str], None] | None = None,
) -> Decision:
    """Decide whether another model should take over from `active` on all of these inputs.

    `excluded` gives reasons against models, which are still scored. `only` leaves all other
    candidates out, and so never ends in `NO_FIT`. `on_progress` hears each name once it is scored.
    """
    each_part, entries = [Inputs(part.batches) for part in parts], scorers.zoo.entries
    if active not in entries:
        return Decision(Outcome.UNKNOWN, active, f"{active} is no longer in the zoo")
    if not each_part or not all(each_part):
        return Decision(Outcome.UNKNOWN, active, "there are no inputs to score the zoo on")

    def score(name: str) -> list[ModelPass]:
        passes = run_model_on_each(scorers, name, each_part)
        if on_progress:
            on_progress(name)
        return passes

    def vet(model_pass: ModelPass, current: ModelPass, inputs: Inputs) -> ModelPass:
        reason = model_pass.candidate.excluded or excluded.get(model_pass.name)
        reason = reason or objection(
            model_pass.profile,
            current.profile,
            policy,
            preprocessed=inputs.preprocessed,
            needs_baseline=needs_baseline,
        )
        return replace(model_pass, candidate=replace(model_pass.candidate, excluded=reason))

    names = [name for name in entries if name != active and (only is None or name in only)]
    scored = [
        _Scored(inputs, current, [vet(other, current, inputs) for other in others])
        for inputs, current, *others in zip(each_part, *map(score, [active, *names]), strict=True)
    ]
    total = sum(part.share for part in parts)
    shares = [part.share / total for part in parts]
    return _decide(scorers, scored, shares, policy, whole_zoo=only is None)


def _decide(
    scorers: Scorers,
    parts: Sequence[_Scored],
    shares: Sequence[float],
    policy: SelectionPolicy,
    whole_zoo: bool,
) -> Decision:
    def candidates(of_rival: Callable[[ModelPass], Candidate]) -> list[Candidate]:
        by_part = [[part.current.candidate, *map(of_rival, part.others)] for part in parts]
        return [pool_candidate(model, shares) for model in zip(*by_part, strict=True)]

    active, obstacle = parts[0].current.name, None
    labelled = any(each.labelled for part in parts for each in [part.current, *part.rivals])
    if policy.strategy == "guarded" and labelled:
        obstacles = (_obstacle(part.current, part.others, part.inputs) for part in parts)
        if (obstacle := next(filter(None, obstacles), None)) is None:
            weighed = (weigh(scorers, part.current, part.rivals, part.inputs) for part in parts)
            if len(known := list(filter(None, weighed))) == len(parts):
                evidence = pool_evidence(known, shares)
                evidence = evidence if whole_zoo else replace(evidence, usual=None)
                return by_accuracy(active, candidates(_as_guarded), evidence, policy)
            obstacle = "no model could be realigned"

    decision = by_drift(active, candidates(lambda each: each.candidate), policy)
    if obstacle and decision.outcome is not Outcome.UNKNOWN:
        decision = replace(decision, reason=f"{decision.reason} (by drift alone: {obstacle})")
    if decision.outcome is Outcome.NO_FIT and not whole_zoo:
        return replace(decision, outcome=Outcome.STAY)
    return decision


def _comparable(other: ModelPass, current: ModelPass, inputs: Inputs) -> bool:
    """Whether its predictions mean what the active model's do, eligible or not."""
    return (
        other.predictions is not None
        and other.candidate.drift is not None
        and not class_difference(other.profile, current.profile)
        and not (inputs.preprocessed and other.profile.preprocess != current.profile.preprocess)
    )


def _obstacle(current: ModelPass, others: Sequence[ModelPass], inputs: Inputs) -> str | None:
    """Why accuracies cannot be compared, although there are baselines."""
    if current.predictions is None or current.candidate.drift is None:
        return f"{current.name} gives no class probabilities"
    if len(inputs) < FEWEST_JUDGED:
        return f"estimating accuracy takes {FEWEST_JUDGED} samples"
    for other in others:
        if not other.candidate.excluded and class_difference(other.profile, current.profile):
            return f"{other.name} has other classes"
    return None


def _as_guarded(model_pass: ModelPass) -> Candidate:
    if model_pass.predictions is None and model_pass.candidate.excluded is None:
        return replace(model_pass.candidate, excluded=_NO_PREDICTIONS)
    return model_pass.candidate
