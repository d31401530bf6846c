"""What an exported graph offers: typed inputs, and passes that pause at each scored layer."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from monitor.domain.errors import ModelError
from monitor.domain.moments import Floats
from monitor.models.layers import DEFAULT_EPS, ScoredLayer

Inputs = Mapping[str, Tensor]

IN_TRAINING_MODE = "it was exported in training mode; call model.eval(), then export it again"


@dataclass(frozen=True)
class Port:
    """One input of a graph."""

    name: str
    dtype: torch.dtype
    shape: tuple[int | None, ...] | None  # of one sample; None where any size, or any rank, goes
    fewest: int = 1  # samples in one call
    most: int | None = None
    channels_last: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class GraphLayer(ScoredLayer):
    axis: int  # of the channels: 1 or -1


Steps = Generator[tuple[GraphLayer, Tensor], Tensor | None, Sequence[object]]
"""Yields each scored layer's tensor, takes a replacement or None, and returns the outputs."""


class Graph(Protocol):
    """Safe to use from several threads. A pass raises whatever its runtime raises."""

    @property
    def version(self) -> str: ...

    @property
    def ports(self) -> Sequence[Port]: ...

    def run(self, inputs: Inputs) -> Sequence[object]: ...

    def wrap(self, outputs: Sequence[object]) -> object:
        """The outputs in the containers in which the network returns them."""


class WatchedGraph(Protocol):
    """A graph, and the layers of it that are scored."""

    @property
    def layers(self) -> Sequence[GraphLayer]: ...

    def steps(self, inputs: Inputs, wants_output: bool) -> Steps:
        """Unless the output is wanted, the pass ends at the last scored layer and returns none."""


def batch_norm_layer(name: str, mean: Floats, var: Floats, eps: float | None) -> GraphLayer:
    if (var < 0).any():
        raise ModelError(f"{name}.running_var is negative; these weights are damaged")
    return GraphLayer(
        name=name, channels=len(mean), axis=1, eps=eps or DEFAULT_EPS, running=(mean, var)
    )
