"""Trying the candidates, the cheap ones first, and keeping the best one that passes the guards."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import structlog

from monitor.domain.errors import BadRecord, ModelError
from monitor.domain.moments import Floats
from monitor.domain.records import Batch
from monitor.scoring.adapting.episode import Attempt, Episode, OutOfTime
from monitor.scoring.adapting.evidence import Lead, is_skewed, lead, one_hot, vote
from monitor.scoring.adapting.heads.candidates import (
    Heads,
    can_find_clusters,
    can_learn_labels,
    features_of,
)
from monitor.scoring.adapting.imitating.lesson import Lesson, learn
from monitor.scoring.adapting.statistics import Statistics
from monitor.scoring.adapting.usable import NotAdapted
from monitor.selection.soft_labels import under_own_mix

log = structlog.get_logger()

FEWEST_LABELS = 32

_LOSS_IF_USUAL = 0.02  # that a candidate may show if the class mix has not changed after all


class JudgedAttempt(NamedTuple):
    attempt: Attempt
    gain: float
    evidence: str

    def __str__(self) -> str:
        return f"{self.attempt.text} gained {100 * self.gain:.0f} points, {self.evidence}"


def search(
    episode: Episode, reference: Callable[[], Sequence[Batch]], min_gain: float
) -> JudgedAttempt:
    """When the budget runs out, the best so far stands. Raises `NotAdapted`."""
    state = _Search(episode, min_gain)
    try:
        state.try_statistics()
        state.try_heads()
        if known_good := reference():
            state.try_imitation(known_good)
            state.try_heads()
        if len(episode.fair_rows) >= FEWEST_LABELS:
            state.try_fine_tuning()
    except OutOfTime:
        state.refusal = "the budget ran out before a candidate was shown to help"
    if (verdict := state.verdict()) is None:
        raise NotAdapted(state.refusal)
    return verdict


class _Search:
    def __init__(self, episode: Episode, min_gain: float) -> None:
        self._episode, self._min_gain = episode, max(min_gain, 1e-9)
        self._statistics = Statistics(episode) if episode.draft.movable else None
        self._attempts: list[Attempt] = []  # those that no label has trained
        self._trained: list[Attempt] = []
        self._heads: dict[int, Heads | None] = {}  # by the id of their base
        self._clustered: JudgedAttempt | None = None
        self._passed: list[JudgedAttempt] = []  # without labels, the best first
        self._estimated = f"estimated without labels on {len(episode)} held-out inputs"
        self._too_little = f"no candidate was shown to gain {100 * min_gain:g} points"
        self.refusal = "it has no statistics to rewrite; give it a reference of images, or labels"
        if not (episode.draft.movable or episode.draft.trainable):
            self.refusal = "it has no normalisation layer that can be adapted"

    def try_statistics(self) -> None:
        if self._statistics is None:
            return
        attempt, gain = self._statistics.judged(self._min_gain)
        self._attempts.append(attempt)
        self.refusal = self._too_little
        if gain is None:
            self.refusal += "; the class mix is in doubt, which a reference or labels would settle"
        elif gain >= self._min_gain:
            self._passed = [JudgedAttempt(attempt, gain, self._estimated)]

    def try_imitation(self, reference: Sequence[Batch]) -> None:
        try:
            lesson = learn(self._episode, reference, self._min_gain)
        except (ModelError, BadRecord) as error:
            log.warning("shift_not_imitated", error=str(error))
            return
        if lesson is None:
            return
        self._attempts.append(lesson.attempt)
        self.refusal = self._too_little
        # An imitation that is unlike the inputs, and harms nothing, knows nothing of them.
        if lesson.looks_alike or lesson.gain().is_clear:
            self._passed = self._judged_with(lesson) or self._vouched_for(lesson)

    def try_heads(self) -> None:
        """On the parent's features, and on those of the best candidate so far."""
        episode = self._episode
        if len(episode.fair_rows) >= FEWEST_LABELS:
            self._try_labelled_heads()
        elif can_find_clusters(episode):
            bases = episode.parent, *(each.attempt for each in self._passed[:1])
            if self._open_heads(bases):
                best = max(filter(None, self._heads.values()), key=lambda each: each.cohesion)
                found, self._clustered = best.from_clusters(), None
                if found and found[1].value >= self._min_gain:
                    self._clustered = JudgedAttempt(found[0], found[1].value, self._estimated)

    def try_fine_tuning(self) -> None:
        episode, rows = self._episode, self._episode.labelled_rows
        if not episode.draft.trainable:
            return
        self.refusal = self._too_little
        seconds = 0.4 * episode.budget.left - episode.pass_seconds
        fit = partial(episode.draft.fine_tune, self._best_on_labels().changes, seconds=seconds)
        try:
            text = f"fine-tuning on {len(rows)} labels"
            self._trained.append(episode.cross_fitted("labels", text, fit, rows))
        except ModelError as error:
            log.warning("model_not_fine_tuned", error=str(error))

    def verdict(self) -> JudgedAttempt | None:
        """Labels decide where they are clear. Otherwise they must bear out the estimate."""
        count = len(self._episode.fair_rows)
        if count < FEWEST_LABELS:
            return self._clustered or next(iter(self._passed), None)
        for attempt in sorted(self._attempts + self._trained, key=self._on_labels, reverse=True):
            gain = self._on_labels(attempt)
            has_passed = any(each.attempt is attempt for each in self._passed)
            if gain.value >= self._min_gain and (gain.is_clear or has_passed):
                return JudgedAttempt(attempt, gain.value, f"measured on {count} held-out labels")
        return None

    def _try_labelled_heads(self) -> None:
        episode, count = self._episode, len(self._episode.fair_rows)
        mix = (self._truth().sum(axis=0) + episode.prior) / (count + 1)
        if self._statistics and not self._heads:
            skewed = is_skewed(mix, episode.prior, count)
            self._attempts.append(
                self._statistics.for_mix(mix) if skewed else self._statistics.usual
            )
        if can_learn_labels(episode):
            for heads in self._open_heads([episode.parent, self._best_on_labels()]):
                self._trained.append(heads.from_labels())

    def _open_heads(self, bases: Sequence[Attempt]) -> list[Heads]:
        """Those of the bases that had none yet. The parent comes first, and shows if any can."""
        opened = []
        for base in bases:
            if id(base) not in self._heads and all(self._heads.values()):
                features = features_of(self._episode, base)
                heads = None if features is None else Heads(self._episode, base, features)
                self._heads[id(base)] = heads
                opened += [heads] if heads else []
        return opened

    def _best_on_labels(self) -> Attempt:
        """Of those that no label has trained, so that any label can still be held out."""
        return max([self._episode.parent, *self._attempts], key=lambda a: self._on_labels(a).value)

    def _judged_with(self, lesson: Lesson) -> list[JudgedAttempt]:
        """The imitation never saw the inputs' class mix, so it is the one to tell that."""
        episode, statistics, prior = self._episode, self._statistics, self._episode.prior
        parent, taught = map(episode.calibrated, (episode.log_probs, lesson.attempt.log_probs))
        own = under_own_mix(taught, prior)
        skewed = is_skewed(own.mean(axis=0), prior, len(episode))
        mix, opinion = (own.mean(axis=0), own) if skewed else (prior, taught)
        labels, measured = vote(mix, opinion, parent), lesson.gain(mix if skewed else None)

        def gain(attempt: Attempt, by: Floats = labels) -> float:
            return lead(by, attempt.predictions, episode.predictions).value

        def is_safe(attempt: Attempt) -> bool:
            return statistics is None or statistics.gain_if_usual(attempt) > -_LOSS_IF_USUAL

        passed = []
        if measured.is_clear and (lesson.looks_alike or is_safe(lesson.attempt)):
            kind = "labelled" if lesson.labelled else "unlabelled"
            also = f"{100 * measured.value:.0f} on {len(lesson.truth)} {kind} reference images"
            evidence = f"{self._estimated}, and {also} that were held out and shifted alike"
            if measured.value >= self._min_gain:
                passed.append(JudgedAttempt(lesson.attempt, gain(lesson.attempt), evidence))
        if statistics:
            self._attempts.append(rival := statistics.for_mix(mix) if skewed else statistics.usual)
            if measured.value > 0 and is_safe(rival):
                passed.append(JudgedAttempt(rival, gain(rival), self._estimated))
            labels = vote(mix, opinion, episode.calibrated(rival.log_probs))
        passed = [each for each in passed if each.gain >= self._min_gain]
        return sorted(passed, key=lambda each: -gain(each.attempt, labels))

    def _vouched_for(self, lesson: Lesson) -> list[JudgedAttempt]:
        """With more classes than inputs, the parent's bias cannot be removed from a vote.

        Its mistakes then cancel most of a real gain. So a labelled reference measures the gain,
        and new statistics, which know only the inputs, must side with the imitation.
        """
        episode, measured = self._episode, lesson.gain()
        if len(episode.prior) <= len(episode) or not (self._statistics and lesson.labelled):
            return []
        opinion = episode.calibrated(self._statistics.usual.log_probs)
        sides = lead(opinion, lesson.attempt.predictions, episode.predictions)
        if not (measured.is_clear and measured.value >= self._min_gain and sides.is_clear):
            return []
        evidence = f"measured on {len(lesson.truth)} held-out reference images, shifted alike"
        return [JudgedAttempt(lesson.attempt, measured.value, evidence)]

    def _truth(self) -> Floats:
        episode = self._episode
        return one_hot(episode.labels[episode.fair_rows], len(episode.prior))

    def _on_labels(self, attempt: Attempt) -> Lead:
        rows = self._episode.fair_rows
        return lead(self._truth(), attempt.predictions[rows], self._episode.predictions[rows])
