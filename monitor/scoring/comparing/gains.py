"""Guarded selection's evidence: a few of the zoo's models judge all the others' predictions."""

import math
from collections.abc import Sequence

from monitor.baseline.baseline import Baseline
from monitor.domain.errors import ModelError
from monitor.domain.moments import Integers
from monitor.scoring.comparing.estimation import SelfJudged
from monitor.scoring.comparing.judges import Judge, soft_labels, usual_accuracy
from monitor.scoring.comparing.model_pass import Inputs, ModelPass, failure
from monitor.scoring.scorer import Scorer, Scorers
from monitor.selection.accuracy import UNLABELLED, Estimate
from monitor.selection.choice import AccuracyEvidence
from monitor.selection.few_labels import Labelled, combine

JUDGES = 4
_ACCURACY_PER_DEVIATION = 2
_FAR = 0.25  # in standard deviations: a model that is nearer its own data seldom collapses
_DATA_TO_COME = 100_000  # samples: a decision is about more than the inputs that were read


def weigh(
    scorers: Scorers, active: ModelPass, rivals: Sequence[ModelPass], inputs: Inputs
) -> AccuracyEvidence | None:
    """Compare classifiers of the same classes. None unless one has a labelled baseline."""
    judges = _choose_judges(scorers, active, rivals, inputs.segment)
    if active.predictions is None or (labels := soft_labels(judges, inputs.judged)) is None:
        return None
    own = next((judge.baseline for judge in judges if judge.model.name == active.name), None)
    usual = usual_accuracy(own, labels.mix) or active.candidate.accuracy
    estimate = labels.accuracy(active.predictions, usual)
    if own and own.skill and own.skill.rehearsal and active.confident is not None:
        seen = active.predictions, active.confident, _distance(active)
        rehearsed = SelfJudged(own.skill, labels, *seen).estimate
        # Several judges know more than the rehearsal did, but cannot establish harm against it.
        if len(judges) > 1 and rehearsed.value <= estimate.high:
            estimate = estimate._replace(high=max(estimate.high, rehearsed.high))
        else:
            estimate = rehearsed
    truth, exposures = None, {}
    if not (lender := judges[0].lender).outdated:
        truth = inputs.labels
        estimate = _with_labels(estimate, active.predictions, truth)
        exposures = {rival.name: _exposure(rival, active, own or lender) for rival in rivals}
    gains = {
        rival.name: labels.gain(rival.predictions, active.predictions, truth)
        for rival in rivals
        if rival.predictions is not None
    }
    near = max(_distance(active), _FAR)
    suspects = frozenset(rival.name for rival in rivals if _distance(rival) > near)
    return AccuracyEvidence(estimate, usual, gains, 1 / len(labels.mix), exposures, suspects)


def _distance(model_pass: ModelPass) -> float:
    return model_pass.familiarity.distance if model_pass.familiarity else math.inf


def _with_labels(estimate: Estimate, predictions: Integers, truth: Integers) -> Estimate:
    if not (labelled := int((truth != UNLABELLED).sum())):
        return estimate
    return combine(estimate, Labelled(int((predictions == truth).sum()), labelled), _DATA_TO_COME)


def _exposure(rival: ModelPass, active: ModelPass, usual: Baseline) -> float:
    """The accuracy that the active model has, on its usual data, from classes the rival lacks."""
    if not rival.known_classes or usual.class_accuracy is None:
        return 0.0
    lacking = sorted(active.known_classes - rival.known_classes)
    return (1 - rival.evenness) * float(usual.class_accuracy[lacking] @ usual.mixture.mix[lacking])


def _choose_judges(
    scorers: Scorers, active: ModelPass, rivals: Sequence[ModelPass], segment: str
) -> list[Judge]:
    """Judges favour their own predictions, so the active model is one: that errs to stay."""

    def promise(model_pass: ModelPass) -> float:
        accuracy = model_pass.candidate.accuracy
        known = (active.candidate.accuracy or 0.0) if accuracy is None else accuracy
        return known - _ACCURACY_PER_DEVIATION * _distance(model_pass)

    trusted = [each for each in rivals if each.labelled or not each.candidate.excluded]
    ordered = _broadest([active, *sorted(trusted, key=promise, reverse=True)])
    labelled = [model_pass for model_pass in ordered if model_pass.labelled][:1]
    if not labelled:
        return []
    loaded = _load(scorers, list(dict.fromkeys(labelled + ordered))[:JUDGES])
    baselines = [scorer.baseline(segment) for _, scorer in loaded]
    lender = next((each for each in baselines if each and each.labelled), None)
    judges = []
    for (model_pass, scorer), own in zip(loaded, baselines, strict=True):
        if model_pass.familiarity and (skill := own if own and own.labelled else lender):
            judges.append(Judge(scorer.model, model_pass.familiarity, own, skill))
    return judges


def _broadest(passes: Sequence[ModelPass]) -> list[ModelPass]:
    """Leave out a model that knows only some of another's classes: it finds them in any input."""
    scopes = {model_pass.known_classes for model_pass in passes}
    narrow = {scope for scope in scopes if scope and any(scope < other for other in scopes)}
    return [model_pass for model_pass in passes if model_pass.known_classes not in narrow]


def _load(scorers: Scorers, passes: Sequence[ModelPass]) -> list[tuple[ModelPass, Scorer]]:
    """The zoo may have let a model go, and its file may have changed since it was scored."""
    loaded = []
    for model_pass in passes:
        try:
            scorer = scorers.candidate(model_pass.name)
        except ModelError as error:
            failure(model_pass.name, error)
            continue
        if scorer.model.version == model_pass.candidate.version:
            loaded.append((model_pass, scorer))
    return loaded
