"""Moving each scored layer's input onto wanted moments, from inside the pass."""

from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor

from monitor.domain.moments import Floats
from monitor.models.backends.base import Observer
from monitor.models.inputs.feed import Feed
from monitor.models.layers import ScoredLayer
from monitor.models.moments.readings import LayerReading, read_layer


class PassAligner:
    def __init__(
        self,
        run: Callable[[Feed, Observer], object],
        wanted: Mapping[str, tuple[Floats, Floats]],
        rank_ratio: float,
    ) -> None:
        self._run = run
        self._wanted = wanted
        self._rank_ratio = rank_ratio
        self._learnt: dict[str, LayerReading] = {}
        self._eps: dict[str, float] = {}

    def moves(self) -> dict[str, tuple[Floats, Floats]]:
        found = {name: self._scale_and_shift(seen) for name, seen in self._learnt.items()}
        return {name: (a.cpu().numpy(), b.cpu().numpy()) for name, (a, b) in found.items()}

    def run(self, feed: Feed, learn: bool) -> object:
        # A copy, since a pass that fails half way is made again and must not count twice.
        learnt = dict(self._learnt)
        output = self._run(feed, partial(self._move, learnt, learn))
        self._learnt = learnt
        return output

    def _move(
        self,
        learnt: dict[str, LayerReading],
        learn: bool,
        layer: ScoredLayer,
        x: Tensor,
        real: Tensor | None,
    ) -> Tensor | None:
        if layer.name not in self._wanted or not x.numel():
            return None
        before = learnt.get(layer.name)
        if learn or before is None:
            new = read_layer(layer, x, real, self._rank_ratio)
            learnt[layer.name] = new.pooled(before) if before else new.pooled()
        self._eps[layer.name] = layer.eps
        scale, shift = self._scale_and_shift(learnt[layer.name])
        per_channel = (-1, *[1] * (x.ndim - 2))
        return torch.addcmul(shift.float().view(per_channel), x, scale.float().view(per_channel))

    def _scale_and_shift(self, seen: LayerReading) -> tuple[Tensor, Tensor]:
        wanted_mean, wanted_var = map(seen.mean.new_tensor, self._wanted[seen.layer])
        scale = (wanted_var / (seen.var[0] + self._eps[seen.layer])).sqrt()
        return scale, wanted_mean - scale * seen.mean[0]
