"""Guarded selection's evidence: a few of the zoo's models judge all the others' predictions."""

import math
from collections.abc import Sequence

from monitor.domain.errors import ModelError
from monitor.scoring.comparing.judges import Judge, soft_labels, usual_accuracy
from monitor.scoring.comparing.model_pass import Inputs, ModelPass, failure
from monitor.scoring.scorer import Scorer, Scorers
from monitor.selection.choice import AccuracyEvidence

JUDGES = 4
_ACCURACY_PER_DEVIATION = 2


def weigh(
    scorers: Scorers, active: ModelPass, rivals: Sequence[ModelPass], inputs: Inputs
) -> AccuracyEvidence | None:
    """Compare classifiers of the same classes. None unless one has a labelled baseline."""
    judges = _choose_judges(scorers, active, rivals, inputs.segment)
    if active.predictions is None or (labels := soft_labels(judges, inputs.judged)) is None:
        return None
    own = next((judge.baseline for judge in judges if judge.model.name == active.name), None)
    usual = usual_accuracy(own, labels.mix) or active.candidate.accuracy
    gains = {
        rival.name: labels.gain(rival.predictions, over=active.predictions)
        for rival in rivals
        if rival.predictions is not None
    }
    return AccuracyEvidence(
        labels.accuracy(active.predictions, usual), usual, gains, 1 / len(labels.mix)
    )


def _choose_judges(
    scorers: Scorers, active: ModelPass, rivals: Sequence[ModelPass], segment: str
) -> list[Judge]:
    """Judges favour their own predictions, so the active model is one: that errs to stay."""

    def promise(model_pass: ModelPass) -> float:
        accuracy = model_pass.candidate.accuracy
        known = (active.candidate.accuracy or 0.0) if accuracy is None else accuracy
        near = model_pass.familiarity
        return known - _ACCURACY_PER_DEVIATION * near.distance if near else -math.inf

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
