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
from monitor.scoring.adapting.imitating.lesson import Lesson, NotImitated, learn
from monitor.scoring.adapting.statistics import Statistics
from monitor.scoring.adapting.usable import NotAdapted
from monitor.selection.soft_labels import under_own_mix

log = structlog.get_logger()

FEWEST_LABELS = 32

_TOLERATED_LOSS = 0.02  # that one judge may find in a candidate that another vouches for
_SHOWN_IF_USUAL = 0.15  # the share of a real gain that shows even if the wrong mix is presumed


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
        if labelled := len(episode.fair_rows) >= FEWEST_LABELS:
            state.try_labelled_statistics()
            state.try_labelled_heads()
        else:
            state.try_clusters()
        if known_good := reference():
            state.try_imitation(known_good)
        if labelled:
            state.try_labelled_heads()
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
        except NotImitated:
            self.refusal = f"{self._too_little}; the shift cannot be imitated, so labels are needed"
            return
        if lesson is None:
            return
        self._attempts.append(lesson.attempt)
        self.refusal = self._too_little
        self._passed = self._judged_with(lesson)
        # The shift is then understood, which is more than clusters can say.
        if any(each.attempt is lesson.attempt for each in self._passed):
            self._clustered = None

    def try_clusters(self) -> None:
        """On the parent's features, or on those of the best candidate so far."""
        if not can_find_clusters(self._episode):
            return
        bases = self._episode.parent, *(each.attempt for each in self._passed[:1])
        best = max(self._open_heads(bases), key=lambda each: each.cohesion, default=None)
        if best and (found := best.from_clusters()) and found[1].value >= self._min_gain:
            self._clustered = JudgedAttempt(found[0], found[1].value, self._estimated)

    def try_labelled_statistics(self) -> None:
        """For the class mix that the labels show."""
        if (statistics := self._statistics) is None:
            return
        prior, count = self._episode.prior, len(self._episode.fair_rows)
        mix = (self._truth().sum(axis=0) + prior) / (count + 1)
        skewed = is_skewed(mix, prior, count)
        self._attempts.append(statistics.for_mix(mix) if skewed else statistics.usual)

    def try_labelled_heads(self) -> None:
        """On the parent's features, and on those of the best candidate so far."""
        episode = self._episode
        if can_learn_labels(episode):
            for heads in self._open_heads([episode.parent, self._best_on_labels()]):
                self._trained.append(heads.from_labels())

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
        """The imitation never saw the inputs' class mix, so it is the one to tell that.

        Where both pass, it goes before new statistics.
        """
        episode, statistics, prior = self._episode, self._statistics, self._episode.prior
        parent, taught = map(episode.calibrated, (episode.log_probs, lesson.attempt.log_probs))
        own = under_own_mix(taught, prior)
        skewed = is_skewed(own.mean(axis=0), prior, len(episode))
        mix, opinion = (own.mean(axis=0), own) if skewed else (prior, taught)
        labels, measured = vote(mix, opinion, parent), lesson.gain(mix if skewed else None)

        def voted(attempt: Attempt, evidence: str) -> JudgedAttempt:
            gain = lead(labels, attempt.predictions, episode.predictions)
            return JudgedAttempt(attempt, gain.value, evidence)

        def holds_if_usual(attempt: Attempt) -> bool:
            """A model that collapses on what was not imitated also finds a skewed mix."""
            share = _SHOWN_IF_USUAL if skewed and len(prior) <= len(episode) else 0
            least = share * measured.value - _TOLERATED_LOSS
            return statistics is None or statistics.gain_if_usual(attempt) > least

        judged, kind = [], "labelled" if lesson.labelled else "unlabelled"
        images = f"{len(lesson.truth)} {kind} reference images that were held out and shifted alike"
        is_shown = measured.is_clear and measured.value >= self._min_gain
        if is_shown and (not skewed or holds_if_usual(lesson.attempt)):
            evidence = f"{self._estimated}, and {100 * measured.value:.0f} on {images}"
            judged.append(voted(lesson.attempt, evidence))
            # In a vote the parent's mistakes cancel part of a real gain, and most of it with more
            # classes than inputs. Labels can stand in, unless a few classes decide the outcome.
            can_stand_in = lesson.labelled and (not skewed or len(prior) > len(episode))
            if can_stand_in and judged[0].gain > -_TOLERATED_LOSS:
                carried = measured.value - max(lesson.slippage, 0)
                judged.append(JudgedAttempt(lesson.attempt, carried, f"estimated from {images}"))
        if statistics:
            self._attempts.append(rival := statistics.for_mix(mix) if skewed else statistics.usual)
            if measured.value > 0 and holds_if_usual(rival):
                judged.append(voted(rival, self._estimated))
        return [each for each in judged if each.gain >= self._min_gain]

    def _truth(self) -> Floats:
        episode = self._episode
        return one_hot(episode.labels[episode.fair_rows], len(episode.prior))

    def _on_labels(self, attempt: Attempt) -> Lead:
        rows = self._episode.fair_rows
        return lead(self._truth(), attempt.predictions[rows], self._episode.predictions[rows])
