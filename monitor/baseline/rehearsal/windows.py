"""The windows of a rehearsal: labelled samples of the reference, under shifts and class mixes."""

from collections.abc import Iterator, Sequence
from copy import deepcopy

import numpy as np

from monitor.baseline.classes import skewed_mixes
from monitor.baseline.rehearsal.shifts import Array, can_shift, shifted
from monitor.domain.moments import Integers
from monitor.domain.records import UNNAMED, Batch

FEWEST_LABELLED = 200

_MOST_KEPT = 2048
_MOST_BYTES = 256 << 20
_WINDOWS = (6, 48)
_WINDOW_SAMPLES = (32, 64)
_SHARE = 0.8  # of the reference's size, for all windows together: each takes up to four passes
_GOLDEN = 0.618  # its multiples spread evenly over 0 to 1, however few are taken


class RehearsalWindows:
    """Keeps a seeded, bounded sample of the labelled inputs that it is given."""

    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self._kept: list[tuple[float, Batch]] = []
        self._admitted = 1.0  # the share of samples that are kept
        self.labelled = self._bytes = 0

    def add(self, batch: Batch) -> None:
        if batch.labels is None:
            return
        self.labelled += len(batch)
        lots = self._rng.random(len(batch))
        for row in np.flatnonzero(lots < self._admitted):
            one = batch[row : row + 1]
            # A copy, or the slice would keep its whole record in memory.
            self._kept.append((lots[row], deepcopy(Batch(one.inputs, one.labels, one.layout))))
            self._bytes += one.nbytes
        while len(self._kept) > _MOST_KEPT or self._bytes > _MOST_BYTES:
            self._admitted *= 0.8
            self._kept = [kept for kept in self._kept if kept[0] < self._admitted]
            self._bytes = sum(one.nbytes for _, one in self._kept)

    def __len__(self) -> int:
        """0 if there are too few labelled samples, or if none of their inputs can be shifted."""
        if self.labelled < FEWEST_LABELLED or len(self._kept) < _WINDOW_SAMPLES[0]:
            return 0
        if not any(can_shift(*each) for each in _arrays(self._kept[0][1]).items()):
            return 0
        return int(np.clip(_SHARE * self.labelled / _WINDOW_SAMPLES[1], *_WINDOWS))

    def __iter__(self) -> Iterator[list[Batch]]:
        """Every other window has a skewed class mix."""
        if not (count := len(self)):
            return
        rng, samples = np.random.default_rng(1), [one for _, one in self._kept]
        size = min(int(np.clip(_SHARE * self.labelled / count, *_WINDOW_SAMPLES)), len(samples))
        labels = _labels(samples)
        _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        for turn, mix in enumerate(skewed_mixes(sizes, count, rng)):
            is_skewed = (turn + turn // 6) % 2  # so that each kind of shift meets both
            weights = (mix / sizes)[classes] + 1e-9 if is_skewed else np.ones(len(samples))
            rows = rng.choice(len(samples), size, replace=False, p=weights / weights.sum())
            strength = 1 - 0.85 * ((0.3 + turn * _GOLDEN) % 1)
            yield [_shift(alike, turn, strength) for alike in _alike([samples[r] for r in rows])]


def _arrays(one: Batch) -> dict[str, Array]:
    return {name: x[0][None] if isinstance(x, tuple) else x for name, x in one.named.items()}


def _labels(samples: Sequence[Batch]) -> Integers:
    return np.concatenate([one.labels for one in samples if one.labels is not None])


def _alike(samples: Sequence[Batch]) -> list[list[Batch]]:
    """Groups that can each be one array."""
    groups: dict[object, list[Batch]] = {}
    for one in samples:
        shapes = tuple((name, x.shape, x.dtype) for name, x in _arrays(one).items())
        groups.setdefault((shapes, one.layout), []).append(one)
    return list(groups.values())


def _shift(alike: Sequence[Batch], turn: int, strength: float) -> Batch:
    """The seed is the window's, so all of its groups get the same shift."""
    rng, parts = np.random.default_rng(turn), [_arrays(one) for one in alike]
    named = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    named |= {n: shifted(x, turn, strength, rng) for n, x in named.items() if can_shift(n, x)}
    return Batch(named.get(UNNAMED, dict(named)), _labels(alike), alike[0].layout)
