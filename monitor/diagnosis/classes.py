"""The classes that rose and fell."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.diagnosis.changes import Change, Property, Trend
from monitor.domain.moments import Floats

_ERRORS = 4
_NOTABLE = 0.1  # the share of all samples that has moved to, or from, the classes that are named
_NAMED = 2  # on each side


class ClassShares(NamedTuple):
    shares: Floats
    samples: float  # independent ones

    @property
    def angles(self) -> Floats:
        """Anscombe's transform, whose error is the same whatever the share, even near 0."""
        counts = self.shares.clip(0, 1) * self.samples
        return np.asarray(np.arcsin(np.sqrt((counts + 3 / 8) / (self.samples + 3 / 4))))


def class_change(usual: ClassShares, seen: ClassShares, names: Sequence[str]) -> Change | None:
    if usual.shares.shape != seen.shares.shape:
        return None
    gaps = seen.shares - usual.shares
    angles = seen.angles - usual.angles
    error = np.sqrt(1 / usual.samples + 1 / seen.samples) / 2
    gaps = np.where(np.abs(angles) > _ERRORS * error, gaps, 0)
    if max(gaps.clip(min=0).sum(), -gaps.clip(max=0).sum()) < _NOTABLE:
        return None

    def listed(word: str, side: Floats) -> str:
        return ", ".join(
            f"{word} {names[at] if at < len(names) else f'class {at}'} "
            f"({usual.shares[at]:.0%} to {seen.shares[at]:.0%})"
            for at in np.argsort(-side, kind="stable")[:_NAMED]
            if side[at] > 0
        )

    sides = " and ".join(filter(None, (listed("more", gaps), listed("less", -gaps))))
    top = int(np.abs(gaps).argmax())
    name = names[top] if top < len(names) else str(top)
    before, after = float(usual.shares[top]), float(seen.shares[top])
    text = f"the model finds {sides}"
    return Change(Property.CLASS_MIX, Trend.of(gaps[top]), text, before, after, name)
