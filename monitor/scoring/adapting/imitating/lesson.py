"""The second candidate: a model taught on the reference, under an imitation of the shift."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.domain.moments import Floats, Integers
from monitor.domain.records import Batch
from monitor.scoring.adapting.episode import Attempt, Episode
from monitor.scoring.adapting.evidence import Lead, lead, one_hot
from monitor.scoring.adapting.imitating.imitation import describe, imitate
from monitor.scoring.adapting.imitating.likeness import as_batch, closest_chain
from monitor.scoring.adapting.ports import Changes
from monitor.scoring.adapting.samples import labels_of
from monitor.selection.soft_labels import confidence

METHOD = "imitation"

_MOST_VALUES = 30_000_000  # of the reference's images: 200 of 224 × 224
_INPUT_VALUES = 10_000_000
_FEWEST_IMAGES = 96
_FEWEST_PIXELS = 12  # on a side
_REALIGNED = 128
_FAITHFUL = 0.8  # of the shift; an imitation that explains less misleads more than it teaches


class NotImitated(Exception):
    """No chain of operations makes the reference look like the inputs."""


@dataclass(frozen=True, eq=False)
class Lesson:
    attempt: Attempt
    labelled: bool
    truth: Floats  # of the held-out images: their labels, or the parent's view of them clean
    ours: Integers  # the predictions on those images, shifted
    theirs: Integers
    slippage: float  # how much further its confidence leads the parent's there than on the inputs

    def gain(self, mix: Floats | None = None) -> Lead:
        """On the held-out images, weighted to a class mix if one is given."""
        shares = np.maximum(self.truth.mean(axis=0), 1 / len(self.truth))
        weights = None if mix is None else self.truth @ (mix / shares) + 1e-9
        return lead(self.truth, self.ours, self.theirs, weights)


def learn(episode: Episode, reference: Sequence[Batch], min_gain: float) -> Lesson | None:
    """None unless the reference and the inputs are images of one size. Raises `NotImitated`.

    `reference` is shuffled.
    """
    draft = episode.draft
    clean = draft.images(reference, _MOST_VALUES)
    if clean is None or len(clean) < _FEWEST_IMAGES or min(clean.shape[2:]) < _FEWEST_PIXELS:
        return None
    order = np.random.default_rng(0).permutation(len(episode))
    singles = [batch[row : row + 1] for batch in episode.batches for row in range(len(batch))]
    inputs = draft.images([singles[row] for row in order], _INPUT_VALUES)
    if inputs is None or inputs.shape[1:] != clean.shape[1:]:
        return None
    chain, explained = closest_chain(episode, clean, inputs)
    if not explained >= _FAITHFUL:
        raise NotImitated
    images = imitate(clean, inputs, chain, episode.budget.pulse)
    held, taught = slice(len(clean) // 3), slice(len(clean) // 3, None)
    labels, test = labels_of(reference)[held], [as_batch(images[held])]
    classes = len(episode.prior)
    if labelled := bool(((labels >= 0) & (labels < classes)).all()):
        truth = one_hot(labels, classes)
    else:
        truth = episode.calibrated(episode.classify({}, [as_batch(clean[held])]))

    def tested(changes: Changes) -> tuple[Changes, Floats]:
        return changes, episode.classify(changes, test)

    def accuracy(trial: tuple[Changes, Floats]) -> float:
        return float(truth[np.arange(len(truth)), trial[1].argmax(axis=1)].mean())

    def surer(ours: Floats, theirs: Floats) -> float:
        return confidence(episode.calibrated(ours)) - confidence(episode.calibrated(theirs))

    shifted, trials = as_batch(images[taught]), [tested({})]
    if draft.movable:
        trials.append(tested(draft.realign([shifted[:_REALIGNED]], episode.expected())))
    usual = episode.baseline.accuracy if episode.baseline and labelled else None
    ceiling = confidence(truth) if usual is None else usual
    if draft.trainable and ceiling - max(map(accuracy, trials)) > min_gain:
        # The rest is for the passes before the training and after it.
        seconds = 0.6 * episode.budget.left - 3 * episode.pass_seconds
        starts = [changes for changes, _ in trials]
        trials.append(tested(draft.distil(starts, as_batch(clean[taught]), shifted, seconds)))
    (changes, ours), (_, theirs) = max(trials[:0:-1] or trials, key=accuracy), trials[0]
    text = f"learning from an imitation of the shift ({describe(chain)})"
    attempt = Attempt(METHOD, text, changes, episode.classify(changes))
    slippage = surer(ours, theirs) - surer(attempt.log_probs, episode.log_probs)
    return Lesson(attempt, labelled, truth, ours.argmax(axis=1), theirs.argmax(axis=1), slippage)
