"""Whether the inputs have shifted. Clean data is never adapted to, whatever its class mix."""

import math

import numpy as np

from monitor.domain.moments import Tally
from monitor.domain.signals import Metric, Signal
from monitor.drift.scores import score
from monitor.scoring.adapting.episode import Episode
from monitor.scoring.adapting.evidence import is_skewed
from monitor.scoring.adapting.search import FEWEST_LABELS

_FALSE_ALARMS = 1e-3
_NORMAL_999 = 3.09
_FIRST_LAYER_DRIFT = 0.05  # a change of class mix seldom moves the first layer so far


def has_shifted(episode: Episode, tally: Tally) -> bool:
    """`tally` is the parent's of the inputs, prepared by its baseline if it has one."""
    if episode.baseline:
        p_value = episode.baseline.assess(tally)[Signal.P_VALUE]
        moved = p_value is not None and p_value < _FALSE_ALARMS
    else:
        first = next(iter(score(tally.moments, Metric.WASSERSTEIN).layers.values()))
        moved = first is not None and first > _FIRST_LAYER_DRIFT and not _follows_a_new_mix(episode)
    return moved or _labels_show_harm(episode)


def _follows_a_new_mix(episode: Episode) -> bool:
    """Whether labels show a skewed mix, which the parent's predictions have kept up with."""
    if len(rows := episode.fair_rows) < FEWEST_LABELS:
        return False
    true, predicted = (
        np.bincount(each[rows], minlength=len(episode.prior)) / len(rows)
        for each in (episode.labels, episode.predictions)
    )
    return is_skewed(true, episode.prior, len(rows)) and not is_skewed(predicted, true, len(rows))


def _labels_show_harm(episode: Episode) -> bool:
    """Some shifts, such as a camera that hangs upside down, leave the moments alone."""
    if len(rows := episode.fair_rows) < FEWEST_LABELS:
        return False
    labels, baseline = episode.labels[rows], episode.baseline
    if baseline is None or baseline.class_accuracy is None:
        # With no usual accuracy to go by, the labels judge. A new mix would pass for a gain.
        mix = np.bincount(labels, minlength=len(episode.prior)) / len(rows)
        return not is_skewed(mix, episode.prior, len(rows))
    usual = float(baseline.class_accuracy[labels].mean())
    known = max(float((baseline.mixture.mix * baseline.samples)[np.unique(labels)].sum()), 1)
    error = math.sqrt(max(usual * (1 - usual), 0.05) * (1 / len(rows) + 1 / known))
    return bool(usual - (episode.predictions[rows] == labels).mean() > _NORMAL_999 * error)
