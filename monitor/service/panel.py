"""Guarded selection's evidence: a few of the zoo's models judge all the others' predictions."""

import math
from collections.abc import Sequence

from monitor.domain.errors import ModelError
from monitor.service.judging import Judge, soft_labels, usual_accuracy
from monitor.service.scorer import Scorer, Scorers
from monitor.service.showings import Inputs, Showing, failure
from monitor.swap.selection import Evidence

JUDGES = 4
_ACCURACY_PER_DEVIATION = 2


def weigh(
    scorers: Scorers, active: Showing, rivals: Sequence[Showing], inputs: Inputs
) -> Evidence | None:
    """Compare classifiers of the same classes. None unless one has a labelled baseline."""
    judges = _convene(scorers, active, rivals, inputs.segment)
    if active.predictions is None or (labels := soft_labels(judges, inputs.judged)) is None:
        return None
    own = next((judge.baseline for judge in judges if judge.model.name == active.name), None)
    usual = usual_accuracy(own, labels.mix) or active.candidate.accuracy
    gains = {
        rival.name: labels.gain(rival.predictions, over=active.predictions)
        for rival in rivals
        if rival.predictions is not None
    }
    return Evidence(labels.accuracy(active.predictions, usual), usual, gains, 1 / len(labels.mix))


def _convene(
    scorers: Scorers, active: Showing, rivals: Sequence[Showing], segment: str
) -> list[Judge]:
    """Judges favour their own predictions, so the active model is one: that errs to stay."""

    def promise(showing: Showing) -> float:
        accuracy = showing.candidate.accuracy
        known = (active.candidate.accuracy or 0.0) if accuracy is None else accuracy
        near = showing.familiarity
        return known - _ACCURACY_PER_DEVIATION * near.distance if near else -math.inf

    trusted = [each for each in rivals if each.labelled or not each.candidate.excluded]
    ordered = _broadest([active, *sorted(trusted, key=promise, reverse=True)])
    labelled = [showing for showing in ordered if showing.labelled][:1]
    if not labelled:
        return []
    seated = _load(scorers, list(dict.fromkeys(labelled + ordered))[:JUDGES])
    baselines = [scorer.baseline(segment) for _, scorer in seated]
    lender = next((each for each in baselines if each and each.labelled), None)
    judges = []
    for (showing, scorer), own in zip(seated, baselines, strict=True):
        if showing.familiarity and (skill := own if own and own.labelled else lender):
            judges.append(Judge(scorer.model, showing.familiarity, own, skill))
    return judges


def _broadest(showings: Sequence[Showing]) -> list[Showing]:
    """Leave out a model that knows only some of another's classes: it finds them in any input."""
    scopes = {showing.known_classes for showing in showings}
    narrow = {scope for scope in scopes if scope and any(scope < other for other in scopes)}
    return [showing for showing in showings if showing.known_classes not in narrow]


def _load(scorers: Scorers, showings: Sequence[Showing]) -> list[tuple[Showing, Scorer]]:
    """The zoo may have let a model go, and its file may have changed since it was scored."""
    loaded = []
    for showing in showings:
        try:
            scorer = scorers.get(showing.name)
        except ModelError as error:
            failure(showing.name, error)
            continue
        if scorer.model.version == showing.candidate.version:
            loaded.append((showing, scorer))
    return loaded
