"""The draft of a torch module: a copy whose tensors are overwritten for each trial."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from safetensors.numpy import save
from torch import Tensor, nn

from monitor.domain.errors import ModelError
from monitor.domain.records import Batch
from monitor.models.adapting.draft import BaseDraft, Derive, Pulse
from monitor.models.adapting.head import Head
from monitor.models.adapting.statistics import Norm, Tensors
from monitor.models.adapting.training import train, watching
from monitor.models.backends.eager.backend import EagerBackend
from monitor.models.backends.eager.taps import Tap, kind_of
from monitor.models.inputs.feed import Feed
from monitor.models.layers import LayerKind
from monitor.models.model import LoadedModel
from monitor.models.outputs.finding import find_scores, unsqueezed

_STEP_SAMPLES = 16
_STEP_VALUES = 1_250_000  # of the inputs, which bounds the memory that gradients take
_DISTIL_EPOCHS, _DISTIL_RATE = 3, 0.01
_TENSORS_AT_FULL_RATE = 40  # the steps of many layers add up, so each must be smaller
_SMALL_NETWORK = 500_000  # parameters; a few hundred images cannot teach the kernels of more
_KERNEL_RATE = 0.02  # times a kernel's deviation
_TUNE_EPOCHS, _TUNE_RATE = 5, 0.004


class _Response(NamedTuple):
    log_probs: Tensor
    features: Tensor | None  # the last feature map


class EagerDraft(BaseDraft):
    def __init__(self, parent: LoadedModel, derive: Derive, pulse: Pulse) -> None:
        self._copy = derive(save({}))
        assert isinstance(parent.backend, EagerBackend)
        assert isinstance(self._copy.backend, EagerBackend)
        self._backend, network = self._copy.backend, self._copy.backend.module
        theirs = {x.data_ptr() for x in parent.backend.module.parameters() if x.numel()}
        if any(x.data_ptr() in theirs for x in network.parameters()):
            raise ModelError("its factory returns the same tensors at every call, not a new model")
        self._state: dict[str, Tensor] = network.state_dict(keep_vars=True)
        self._names = {id(x): name for name, x in self._state.items()}
        self._leaves = [m for m in network.modules() if next(m.children(), None) is None]
        self._norms = self._own([m for m in network.modules() if kind_of(m) is not LayerKind.OTHER])
        self.trainable = bool(self._norms)
        is_small = sum(x.numel() for x in network.parameters()) <= _SMALL_NETWORK
        self._kernels = self._own(
            [m for m in self._leaves if is_small and isinstance(m, nn.Conv2d)]
        )
        taps = (tap for tap in self._backend.layers if isinstance(tap, Tap) and tap.running)
        layers = {tap.name: norm for tap in taps if (norm := self._norm(tap.module, tap.eps))}
        names = [name for norm in layers.values() for name in norm.names]
        tensors = self._read([*names, *self._norms, *self._kernels])
        super().__init__(parent, layers, tensors, derive, pulse)

    def distil(
        self, starts: Sequence[Tensors], clean: Batch, shifted: Batch, seconds: float
    ) -> Tensors:
        self._changed({})
        lessons = []
        for before, after in zip(self._steps([clean]), self._steps([shifted]), strict=True):
            lessons.append(partial(self._gap, after, self._respond(before)))

        def first_gap(start: Tensors) -> float:
            self._changed(start)
            return sum(float(lesson()) for lesson in lessons[:2])

        self._changed(start := min(starts, key=first_gap))
        rate = _DISTIL_RATE * min(_TENSORS_AT_FULL_RATE / len(self._norms), 1)
        rates = dict.fromkeys(self._norms, rate)
        rates |= {name: _KERNEL_RATE * float(self._tensors[name].std()) for name in self._kernels}
        by_tensor = {self._state[name]: each for name, each in rates.items()}
        train(by_tensor, _epochs(lessons, _DISTIL_EPOCHS), seconds)
        return {**start, **self._read(list(rates))}

    def fine_tune(self, start: Tensors, batches: Sequence[Batch], seconds: float) -> Tensors:
        singles = [batch[row : row + 1] for batch in batches for row in range(len(batch))]
        singles = [singles[row] for row in np.random.default_rng(0).permutation(len(singles))]
        labels = torch.tensor([each.labels[0] for each in singles if each.labels is not None])
        feeds = self._steps(singles)
        parts = labels.long().split([len(feed) for feed in feeds])
        lessons = [partial(self._error, *each) for each in zip(feeds, parts, strict=True)]
        self._head_input(self._changed(start), feeds[0])
        names = [*self._norms, *(self._head.names if self._head else ())]
        rates = {self._state[name]: _TUNE_RATE for name in names}
        train(rates, _epochs(lessons, _TUNE_EPOCHS), seconds)
        return {**start, **self._read(names)}

    def _changed(self, changes: Tensors) -> LoadedModel:
        with torch.no_grad():
            for name, values in (self._tensors | dict(changes)).items():
                self._state[name].copy_(torch.tensor(values))
        return self._copy

    def _steps(self, batches: Sequence[Batch]) -> list[Feed]:
        steps = []
        for feed in self._copy.feeds(batches):
            size = int(np.clip(_STEP_VALUES * len(feed) // feed.size, 1, _STEP_SAMPLES))
            steps += [feed[start : start + size] for start in range(0, len(feed), size)]
        return steps

    def _respond(self, feed: Feed) -> _Response:
        self._pulse()
        maps: list[Tensor] = []

        def see(_: nn.Module, __: Tensor, x: Tensor) -> None:
            if x.ndim > 2 and x.shape[2:].numel() > 1:
                maps[:] = [x]

        with watching(self._leaves, see):
            output = self._backend.differentiate(self._copy.placed(feed))
        if (scores := find_scores(unsqueezed(output, len(feed)), len(feed))) is None:
            raise ModelError("it is not a classifier")
        if scores.shape[1] == 1:  # a sigmoid
            scores = torch.cat([1 - scores, scores], dim=1)
        if (scores >= 0).all() and torch.allclose(scores.sum(1), scores.new_ones(()), atol=1e-3):
            scores = (scores + 1e-12).log()
        return _Response(scores.log_softmax(1), maps[0] if maps else None)

    def _gap(self, feed: Feed, wanted: _Response) -> Tensor:
        seen = self._respond(feed)
        gap = (wanted.log_probs.exp() * (wanted.log_probs - seen.log_probs)).sum(1).mean()
        if seen.features is None or wanted.features is None:
            return gap
        spread = wanted.features.var() + 1e-12
        return 0.1 * gap + (seen.features - wanted.features).square().mean() / spread

    def _error(self, feed: Feed, labels: Tensor) -> Tensor:
        log_probs = self._respond(feed).log_probs
        return nn.functional.nll_loss(log_probs, labels.to(log_probs.device))

    def _head_input(self, model: LoadedModel, feed: Feed) -> Tensor | None:
        """The head is the last dense layer or convolution that runs."""
        last: list[tuple[nn.Module, Tensor]] = []

        def see(module: nn.Module, x: Tensor, _: Tensor) -> None:
            last[:] = [(module, x)]

        layers = [m for m in self._leaves if isinstance(m, nn.Linear | nn.Conv1d | nn.Conv2d)]
        with watching(layers, see):
            model.forward(feed)
        if len(names := self._own([module for module, _ in last])) != 2:
            return None
        self._head, self._tensors = Head(names[0], names[1]), {**self._read(names), **self._tensors}
        return last[0][1]

    def _own(self, modules: Sequence[nn.Module]) -> list[str]:
        """The names of their weights and biases, which a frozen BatchNorm keeps as buffers."""
        tensors = (getattr(module, key, None) for module in modules for key in ("weight", "bias"))
        return list(dict.fromkeys(self._names[id(x)] for x in tensors if id(x) in self._names))

    def _read(self, names: Sequence[str]) -> Tensors:
        return {name: self._state[name].detach().cpu().numpy().copy() for name in names}

    def _norm(self, module: nn.Module, eps: float) -> Norm | None:
        """None unless its running statistics are in the state dict."""
        keys = "running_mean", "running_var", "weight", "bias"
        mean, var, weight, bias = (self._names.get(id(getattr(module, key, None))) for key in keys)
        affine = (weight, bias) if weight and bias else None
        return Norm(mean, var, eps, affine) if mean and var else None


def _epochs(lessons: Sequence[partial[Tensor]], count: int) -> list[partial[Tensor]]:
    rng = np.random.default_rng(0)
    return [lessons[index] for _ in range(count) for index in rng.permutation(len(lessons))]
