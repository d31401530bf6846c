"""Selection: score the zoo on the same inputs, and say which model should serve them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

from monitor.domain.decisions import Candidate, Decision, Outcome
from monitor.domain.records import Batch
from monitor.scoring.comparing.gains import weigh
from monitor.scoring.comparing.model_pass import FEWEST_JUDGED, Inputs, ModelPass, run_model
from monitor.scoring.scorer import Scorers
from monitor.selection.choice import SelectionPolicy, by_accuracy, by_drift
from monitor.selection.eligibility import class_difference, objection

_NO_PREDICTIONS = "it gives no class probabilities, so its accuracy cannot be estimated"


def rank(
    scorers: Scorers,
    active: str,
    batches: Sequence[Batch],
    policy: SelectionPolicy,
    *,
    excluded: Mapping[str, str] = MappingProxyType({}),
    only: Collection[str] | None = None,
    needs_baseline: bool = False,
    on_progress: Callable[[str], None] | None = None,
) -> Decision:
    """Decide whether another model should take over from `active` on these inputs.

    `excluded` gives reasons against models, which are still scored. `only` leaves all other
    candidates out, and so never ends in `NO_FIT`. `on_progress` hears each name once it is scored.
    """
    inputs, entries = Inputs(batches), scorers.zoo.entries
    if active not in entries:
        return Decision(Outcome.UNKNOWN, active, f"{active} is no longer in the zoo")
    if not inputs:
        return Decision(Outcome.UNKNOWN, active, "there are no inputs to score the zoo on")

    def score(name: str) -> ModelPass:
        model_pass = run_model(scorers, name, inputs)
        if on_progress:
            on_progress(name)
        return model_pass

    def vet(model_pass: ModelPass) -> ModelPass:
        reason = model_pass.candidate.excluded or excluded.get(model_pass.name)
        reason = reason or objection(
            model_pass.profile,
            current.profile,
            policy,
            preprocessed=inputs.preprocessed,
            needs_baseline=needs_baseline,
        )
        return replace(model_pass, candidate=replace(model_pass.candidate, excluded=reason))

    current = score(active)
    names = [name for name in entries if name != active and (only is None or name in only)]
    others = [vet(score(name)) for name in names]
    return _decide(scorers, current, others, inputs, policy, whole_zoo=only is None)


def _decide(
    scorers: Scorers,
    current: ModelPass,
    others: Sequence[ModelPass],
    inputs: Inputs,
    policy: SelectionPolicy,
    whole_zoo: bool,
) -> Decision:
    rivals = [each for each in others if _comparable(each, current, inputs)]
    wanted = policy.strategy == "guarded" and any(each.labelled for each in [current, *rivals])
    obstacle = _obstacle(current, others, inputs) if wanted else None
    if wanted and obstacle is None:
        if evidence := weigh(scorers, current, rivals, inputs):
            candidates = [current.candidate, *map(_as_guarded, others)]
            evidence = evidence if whole_zoo else replace(evidence, usual=None)
            return by_accuracy(current.name, candidates, evidence, policy)
        obstacle = "no model could be realigned"

    decision = by_drift(current.name, [each.candidate for each in [current, *others]], policy)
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
