"""Trying changes to a model's tensors, while the loaded model itself goes on scoring."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save
from torch import Tensor

from monitor.domain.errors import ModelError
from monitor.domain.moments import Floats, Moments
from monitor.domain.records import UNNAMED, Batch
from monitor.models.adapting.head import Head
from monitor.models.adapting.statistics import Folded, Norm, Tensors
from monitor.models.inputs.feed import Feed
from monitor.models.model import LoadedModel

_NO_GRADIENTS = "an exported model has no gradients"

Derive = Callable[[bytes], LoadedModel]
Pulse = Callable[[], None]


class BaseDraft(ABC):
    """What can be done without gradients. `pulse` is called before each pass."""

    trainable = False
    _head: Head | None = None

    def __init__(
        self,
        parent: LoadedModel,
        layers: Mapping[str, Norm | Folded],
        tensors: Tensors,
        derive: Derive,
        pulse: Pulse,
    ) -> None:
        self.movable = frozenset(layers)
        self._parent, self._layers, self._tensors = parent, layers, dict(tensors)
        self._derive, self._pulse = derive, pulse

    def realign(self, batches: Sequence[Batch], expected: Moments) -> Tensors:
        count = expected.count * [layer.name in self.movable for layer in expected.layout.layers]
        wanted = Moments(expected.layout, count, expected.mean, expected.var)
        changes: dict[str, np.ndarray] = {}
        for name, move in self._parent.moves(batches, wanted, self._pulse).items():
            changes |= self._layers[name].moved(self._tensors, *move)
        return changes

    def classify(self, changes: Tensors, batches: Sequence[Batch]) -> Floats:
        model = self._changed(changes) if changes else self._parent
        rows = [model.measure(part).log_probs for part in self._passes(batches)]
        if any(each is None for each in rows):
            raise ModelError(f"model {model.name} does not classify every sample")
        return np.concatenate([each for each in rows if each is not None])

    def moments(self, batches: Sequence[Batch]) -> Moments:
        parts = (self._parent.measure(part).tally().moments for part in self._passes(batches))
        return reduce(operator.add, parts)

    def centred(self, changes: Tensors, moments: Moments) -> Tensors:
        tensors, centred = self._tensors | dict(changes), dict(changes)
        layout = moments.layout
        for layer, start, count in zip(layout.layers, layout.starts, moments.count, strict=True):
            if count and isinstance(norm := self._layers.get(layer.name), Norm):
                own = slice(start, start + layer.channels)
                centred |= norm.centred(tensors, moments.mean[own], moments.var[own])
        return centred

    def features(self, changes: Tensors, batches: Sequence[Batch]) -> Floats | None:
        model, rows = self._changed(changes), []
        for feed in (feed for part in self._passes(batches) for feed in model.feeds(part)):
            x = self._head_input(model, feed)
            if x is None or len(x) != len(feed) or x[0].numel() != self.head({}).shape[1] - 1:
                return None
            rows.append(x.reshape(len(feed), -1).double().cpu().numpy())
        return np.concatenate(rows)

    def head(self, changes: Tensors) -> Floats:
        assert self._head is not None
        return self._head.read(self._tensors | dict(changes))

    def with_head(self, changes: Tensors, rows: Floats) -> Tensors:
        assert self._head is not None
        return {**changes, **self._head.written(self._tensors, rows)}

    def images(self, batches: Sequence[Batch], most_values: int) -> NDArray[np.float32] | None:
        kept: list[NDArray[np.float32]] = []
        for feed in (feed for part in self._passes(batches) for feed in self._parent.feeds(part)):
            x = feed.inputs.get(UNNAMED)
            if x is None or len(feed.inputs) > 1 or x.ndim != 4 or not x.is_floating_point():
                return None
            if kept and x.shape[1:] != kept[0].shape[1:]:
                return None
            kept.append(x.numpy())
            if sum(each.size for each in kept) >= most_values:
                break
        return np.concatenate(kept)

    def distil(
        self, starts: Sequence[Tensors], clean: Batch, shifted: Batch, seconds: float
    ) -> Tensors:
        raise ModelError(_NO_GRADIENTS)

    def fine_tune(self, start: Tensors, batches: Sequence[Batch], seconds: float) -> Tensors:
        raise ModelError(_NO_GRADIENTS)

    @abstractmethod
    def _head_input(self, model: LoadedModel, feed: Feed) -> Tensor | None:
        """None if it has no head. The head and its tensors are known once this has returned."""

    def _changed(self, changes: Tensors) -> LoadedModel:
        return self._derive(save(dict(changes))) if changes else self._parent

    def _passes(self, batches: Sequence[Batch]) -> Iterator[list[Batch]]:
        """Large batches are cut and small ones joined."""
        held: list[Batch] = []
        for batch in batches:
            size = self._parent.batch_size(batch)
            for start in range(0, len(batch), size):
                if sum(map(len, held)) >= size:
                    self._pulse()
                    yield held
                    held = []
                held.append(batch[start : start + size])
        self._pulse()
        yield held
