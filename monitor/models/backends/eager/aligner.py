"""Moving each scored layer's input onto wanted moments, from inside the pass."""

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor

from monitor.domain.moments import Floats
from monitor.models.backends.eager.runner import Runner, restarting
from monitor.models.backends.eager.taps import Tap
from monitor.models.inputs.feed import Feed
from monitor.models.moments.readings import LayerReading, read_layer


class HookAligner:
    def __init__(
        self, runner: Runner, wanted: Mapping[str, tuple[Floats, Floats]], rank_ratio: float
    ) -> None:
        self._runner = runner
        self._wanted = wanted
        self._rank_ratio = rank_ratio
        self._learnt: dict[str, LayerReading] = {}

    def run(self, feed: Feed, learn: bool) -> object:
        return restarting(partial(self._attempt, learn), feed)

    def _attempt(self, learn: bool, feed: Feed) -> object:
        # A copy, since a pass that fails half way is made again and must not count twice.
        learnt = dict(self._learnt)
        output = self._runner.run(feed, partial(self._move, learnt, learn))
        self._learnt = learnt
        return output

    def _move(
        self, learnt: dict[str, LayerReading], learn: bool, tap: Tap, x: Tensor, real: Tensor | None
    ) -> Tensor | None:
        if tap.name not in self._wanted or not x.numel():
            return None
        before = learnt.get(tap.name)
        if learn or before is None:
            new = read_layer(tap, x, real, self._rank_ratio)
            learnt[tap.name] = new.pooled(before) if before else new.pooled()
        mean, var = learnt[tap.name].mean[0], learnt[tap.name].var[0]
        wanted_mean, wanted_var = map(mean.new_tensor, self._wanted[tap.name])
        scale = (wanted_var / (var + tap.eps)).sqrt()
        per_channel = (-1, *[1] * (x.ndim - 2))
        shift = (wanted_mean - scale * mean).float().view(per_channel)
        return torch.addcmul(shift, x, scale.float().view(per_channel))
