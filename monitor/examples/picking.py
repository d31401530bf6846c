"""Which samples to show, and which are worth a person's label. Pure."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from monitor.examples.survey import Surveyed

_GOLDEN = (5**0.5 - 1) / 2


def most_shifted(pool: Sequence[Surveyed], count: int) -> list[Surveyed]:
    return sorted(pool, key=lambda each: -(each.shift or 0))[:count]


def fair_order(pool: Sequence[Surveyed]) -> list[Surveyed]:
    """Any start of this order is a fair sample, spread evenly over predictions and confidence.

    Every sample has the same chance of any place, so labels need no weights. Spreading them makes
    an accuracy steadier than a plain random draw does, and gives adaptation every class.
    """
    ranked = sorted(pool, key=lambda s: (s.prediction or 0, s.confidence or 0, s.where.address))
    seed = sum(sum(each.where.address) for each in pool)
    turn = int(np.random.default_rng(seed).integers(len(pool) or 1))
    points = np.arange(len(pool)) * _GOLDEN % 1
    return [ranked[(rank + turn) % len(pool)] for rank in points.argsort().argsort()]


def hardest(pool: Sequence[Surveyed], count: int, taken: Sequence[Surveyed] = ()) -> list[Surveyed]:
    """The least sure distinct samples of each predicted class, or else the most shifted ones.

    Each class keeps its share, since a shift crowds its mistakes into a few predictions.
    """
    seen, by_class = {each.digest for each in taken}, defaultdict(list)
    for sample in sorted(pool, key=lambda each: (each.confidence or 0, -(each.shift or 0))):
        if sample.digest not in seen:
            seen.add(sample.digest)
            by_class[sample.prediction].append(sample)
    placed = [((n + 0.5) / len(own), s) for own in by_class.values() for n, s in enumerate(own)]
    return [sample for _, sample in sorted(placed, key=lambda each: each[0])[:count]]
