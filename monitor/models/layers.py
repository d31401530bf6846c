"""The layers that are scored, and how a stream's patterns choose and weigh them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np
import structlog

from monitor.domain.errors import ModelError
from monitor.domain.moments import Floats

DEFAULT_EPS = 1e-5
_CENTRED = 16  # the mean square of a layer's channel means, in deviations

NOTHING_TO_SCORE = (
    "BatchNorm was probably folded away at export. Have the factory return the network as it was "
    "trained (for ultralytics, YOLO(path).model), or name other modules in drift.layers and "
    "calibrate"
)

log = structlog.get_logger()


class LayerKind(Enum):
    """A pattern takes the first of these kinds that it matches."""

    BATCH_NORM = auto()
    NORM = auto()
    OTHER = auto()


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredLayer:
    """A layer whose input is measured."""

    name: str
    channels: int | None  # None where only its input can tell
    eps: float = DEFAULT_EPS
    running: tuple[Floats, Floats] | None = None  # mean and variance
    frozen: bool = False  # its running statistics were fixed before training

    @cached_property
    def centred(self) -> bool:
        """Whether its channels' means are known to lie within a few deviations of zero."""
        if self.running is None:
            return False
        mean, var = self.running
        return bool(np.mean(mean**2 / (var + self.eps)) < _CENTRED)

    @property
    def untrained(self) -> bool:
        """The count of batches cannot tell, since conversions lose it and keep the statistics."""
        if self.running is None:
            return False
        mean, var = self.running
        return bool((mean == 0).all() and (var == 1).all())


def choose_layers(
    kinds: Mapping[str, LayerKind], patterns: Sequence[str], first: int | None = None
) -> list[str]:
    """The names that the patterns choose, in the network's order, or only the `first` so many.

    Raises `ModelError`.
    """
    chosen = {name for pattern in patterns for name in _choose(kinds, pattern)}
    if not chosen and "*" in patterns:
        raise ModelError(f"it has no normalisation layer to score: {NOTHING_TO_SCORE}")
    if not chosen:
        examples = ", ".join((_choose(kinds, "*") or [name for name in kinds if name])[:5])
        raise ModelError(f"drift.layers matches none of its modules, which include {examples}")
    return [name for name in kinds if name in chosen][:first]


def given_weights(
    model: str, layers: Sequence[ScoredLayer], given: Mapping[str, float]
) -> dict[str, float]:
    """A layer takes the weight of its own name, or else of the longest pattern that matches."""
    weights: dict[str, float] = {}
    for pattern in sorted(given, key=len):
        names = [layer.name for layer in layers if _matches(layer.name, pattern)]
        if not names:  # not an error: the pattern may be meant for another model of the zoo
            log.warning("drift.weights matches no scored layer", model=model, pattern=pattern)
        weights |= dict.fromkeys(names, given[pattern])
    return weights | {layer.name: given[layer.name] for layer in layers if layer.name in given}


def _choose(kinds: Mapping[str, LayerKind], pattern: str) -> list[str]:
    named = [name for name in kinds if _matches(name, pattern)]
    for kind in (LayerKind.BATCH_NORM, LayerKind.NORM):
        if found := [name for name in named if kinds[name] is kind]:
            return found
    if pattern == "*":
        return []
    return [name for name in named if not any(name.startswith(f"{outer}.") for outer in named)]


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)
