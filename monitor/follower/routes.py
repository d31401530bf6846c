"""Which loaded model answers which segment, on the way to a published assignment."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from torch import nn

from monitor.domain.decisions import Activation

MAX_OUTDATED = 4
"""The models that are kept only because segments wait for others that will not load."""


@dataclass(frozen=True)
class Served:
    """A model that is ready for requests. Read it once per request, and it cannot change midway."""

    module: nn.Module
    version: str
    activation: Activation | None  # None until the first swap


def models_of(swap: Activation) -> list[Activation]:
    """The default, and then each exception as an activation of its own."""
    return [swap, *(replace(swap, **vars(route), exceptions=()) for route in swap.exceptions)]


@dataclass(frozen=True)
class Routes:
    default: Served
    own: Mapping[str, Served] = field(default_factory=dict)

    @cached_property
    def modules(self) -> dict[str, nn.Module]:
        """By version. Segments share them."""
        return {served.version: served.module for served in (self.default, *self.own.values())}

    def lacking(self, swap: Activation) -> list[Activation]:
        return [model for model in models_of(swap) if model.version not in self.modules]

    def towards(self, swap: Activation, loaded: Mapping[str, nn.Module]) -> "Routes":
        """A segment whose model is neither here nor in `loaded` keeps the one that it has."""
        modules, models = {**self.modules, **loaded}, models_of(swap)
        default, *others = (
            Served(modules[model.version], model.version, model)
            if model.version in modules
            else None
            for model in models
        )
        own: dict[str, Served] = {} if default else dict(self.own)
        for route, served in zip(swap.exceptions, others, strict=True):
            for segment in route.segments:
                own[segment] = served or self.own.get(segment, self.default)
        default = default or self.default
        wanted = {default.version, *(model.version for model in models)}
        outdated = Counter(each.version for each in own.values() if each.version not in wanted)
        kept = wanted.union(version for version, _ in outdated.most_common(MAX_OUTDATED))
        return Routes(default, {name: each for name, each in own.items() if each.version in kept})
