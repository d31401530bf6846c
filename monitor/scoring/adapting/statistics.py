"""The first candidate: new statistics, allowing for the class mix.

A shift and a change of class mix both move the moments, and only the first must be undone. A model
that has collapsed onto a few classes looks like one that is shown only those. So each candidate
must gain under the reading that it was made for, and not lose under the other.
"""

from functools import cached_property

import numpy as np

from monitor.domain.moments import Floats
from monitor.scoring.adapting.episode import Attempt, Episode
from monitor.scoring.adapting.evidence import is_skewed, lead, vote
from monitor.selection.soft_labels import confidence, mix_change, under_own_mix

METHOD = "statistics"

_EARLY = 0.5  # the share of the layers that feel a shift, but know little of classes
_LOSS_IF_SKEWED = 0.06  # that new statistics for the usual mix may show under the other reading
_SAME_MIX = 0.25  # in total variation
_SURER = 0.005  # in mean confidence


class Statistics:
    """Each pass is made once, when it is first needed."""

    def __init__(self, episode: Episode) -> None:
        self._episode = episode
        self._parent = episode.calibrated(episode.log_probs)

    @cached_property
    def usual(self) -> Attempt:
        """For inputs of the usual class mix."""
        return self._attempt("new statistics", None, 1.0)

    def for_mix(self, mix: Floats) -> Attempt:
        """Only a baseline tells what the later layers see of another mix."""
        depth = 1.0 if self._episode.baseline else _EARLY
        return self._attempt("new statistics for a changed class mix", mix, depth)

    def gain_if_usual(self, attempt: Attempt) -> float:
        """By the parent and its early layers realigned, if the class mix has not changed."""
        return self._gain(self._usual_labels, attempt)

    def judged(self, min_gain: float) -> tuple[Attempt, float | None]:
        """The better candidate and its estimated gain, which is None if the readings conflict."""
        episode, prior = self._episode, self._episode.prior
        mix = self._likely_mix()
        usual_gain = self.gain_if_usual(self.usual)
        if not is_skewed(mix, prior, len(episode)):
            return self.usual, usual_gain
        # Without a baseline, a few classes can move even the first layer as a shift would. If they
        # are all that has changed, the parent finds the same mix as its realigned self.
        parents = under_own_mix(self._parent, prior).mean(axis=0)
        if episode.baseline is None and mix_change(parents, mix) < _SAME_MIX:
            return self.usual, None
        own = under_own_mix(self._opinion(mix) if episode.baseline else self._early, prior)
        mix = own.mean(axis=0)
        skewed = self.for_mix(mix)
        gain = self._gain(vote(mix, own, self._parent), skewed)
        # Statistics for the usual mix spread a few classes over all, and so lose confidence.
        sure = [confidence(episode.calibrated(a.log_probs)) for a in (self.usual, skewed)]
        is_usual = sure[1] - sure[0] < _SURER and self._gain(own, self.usual) > -_LOSS_IF_SKEWED
        if is_usual and usual_gain >= min_gain and gain < usual_gain + min_gain:
            return self.usual, usual_gain
        if gain >= min_gain and self.gain_if_usual(skewed) > 0:
            return skewed, gain
        return self.usual, usual_gain if is_usual else None

    def _likely_mix(self) -> Floats:
        """In a shallow network even the early layers know the classes, and realigning them to the
        usual mix would hide any other. So the search starts from the mix that the moments suggest,
        if that leaves the model surer. A collapse onto a few classes misleads the moments too.
        """
        episode, baseline, opinions = self._episode, self._episode.baseline, [self._early]
        fitted = baseline.fit_mix(episode.moments) if baseline else episode.prior
        if is_skewed(fitted, episode.prior, len(episode)):
            opinions.append(self._opinion(fitted))
        mix: Floats = under_own_mix(max(opinions, key=confidence), episode.prior).mean(axis=0)
        return mix

    @cached_property
    def _early(self) -> Floats:
        return self._opinion(None)

    @cached_property
    def _usual_labels(self) -> Floats:
        return vote(self._episode.prior, self._early, self._parent)

    def _opinion(self, mix: Floats | None) -> Floats:
        episode = self._episode
        changes = episode.draft.realign(episode.batches, episode.expected(mix, _EARLY))
        return episode.calibrated(episode.classify(changes))

    def _gain(self, labels: Floats, attempt: Attempt) -> float:
        return lead(labels, attempt.predictions, self._episode.predictions).value

    def _attempt(self, text: str, mix: Floats | None, depth: float) -> Attempt:
        episode = self._episode
        expected, rows = episode.expected(mix, depth), np.arange(len(episode))
        return episode.cross_fitted(
            METHOD, text, lambda batches: episode.draft.realign(batches, expected), rows
        )
