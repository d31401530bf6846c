"""What a backend is: it runs a model, and reports the moments of its layers.

Feeding, reading outputs, standardising and deciding whose fault a failure is all happen above it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from torch import Tensor, nn

from monitor.domain.moments import Floats
from monitor.models.inputs.feed import Feed, Signature
from monitor.models.layers import ScoredLayer
from monitor.models.moments.readings import LayerReading

Observer = Callable[[ScoredLayer, Tensor, Tensor | None], Tensor | None]
"""Sees a layer's input, channels on axis 1, and which of it is real. May return a replacement."""


class Interrupt(BaseException):
    """Ends a pass from inside an observer. The network's own `except Exception` lets it by."""


class SamplesMixed(Exception):
    """A layer's first axis is not the sample, so the samples must be measured one at a time."""


class MeasuredPass(NamedTuple):
    readings: Sequence[LayerReading]  # one for each call of a scored layer
    output: object  # torch tensors, alone or in the network's own containers


class Aligner(Protocol):
    def run(self, feed: Feed, learn: bool) -> object:
        """The output, with each layer's input shifted and scaled onto the wanted moments.

        It is moved from the moments of all the feeds learnt so far, which with `learn` include
        this one.
        """

    def moves(self) -> dict[str, tuple[Floats, Floats]]:
        """The scale and the shift that each layer's input now gets."""


class Backend(Protocol):
    """Safe to use from several threads.

    A pass leaves its feed as it was. It raises `BadRecord` if the network seems to refuse the
    inputs, `ModelError` if it seems broken, and `MonitorError` if memory or the device fails.
    """

    @property
    def version(self) -> str:
        """A SHA-256 of the weights."""

    @property
    def layers(self) -> Sequence[ScoredLayer]:
        """Those that `drift.layers` and `drift.first_layers` choose, in the network's order."""

    @property
    def signature(self) -> Signature: ...

    @property
    def module(self) -> nn.Module | None:
        """The torch module, if there is one. MC dropout and SNGP need it."""

    def measure(self, feed: Feed, wants_output: bool) -> MeasuredPass:
        """Take raw moments, truncated to `drift.rank_ratio`, of the positions in `feed.real`.

        A reading has a row for each sample, or else `SamplesMixed` is raised; a lone sample may
        have any number of rows. Unless the output is wanted, the pass may stop early.
        """

    def run(self, feed: Feed) -> object:
        """The output alone."""

    def aligner(self, wanted: Mapping[str, tuple[Floats, Floats]]) -> Aligner:
        """`wanted` holds a raw mean and variance for the input of each layer to be moved."""

    def gradient_weights(self, shape: tuple[int, ...], relative: bool) -> dict[str, float]:
        """How sensitive the output is to each layer, at most 1, for samples of this shape."""
