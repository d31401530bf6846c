"""Passes of a feed through a graph, in as many calls as its batch size needs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from monitor.domain.errors import BadRecord, Cause, MonitorError
from monitor.models.backends.base import Observer, SamplesMixed
from monitor.models.backends.exported.graph import Graph, GraphLayer, Inputs, Steps, WatchedGraph
from monitor.models.backends.exported.ports import Ports
from monitor.models.inputs.feed import Feed
from monitor.models.inputs.padding import at_layer

_LACK_OF_MEANS = ("out of memory", "allocate memory", "bad_alloc", "CUDA", "CUDNN", "CUBLAS")


class GraphRunner:
    def __init__(self, model: str, graph: Graph, watched: WatchedGraph, ports: Ports) -> None:
        self._model = model
        self._graph = graph
        self._watched = watched
        self._ports = ports

    def run(
        self, feed: Feed, observer: Observer | None = None, wants_output: bool = True
    ) -> object:
        """Return the network's output. Raises `BadRecord` or another `MonitorError`.

        The calls advance together, so that the observer sees each layer once, for the whole feed.
        """
        calls = self._ports.calls(feed)
        if observer is None:
            with self.blaming(feed):
                return self.joined([self._graph.run(call) for call in calls], calls, len(feed))
        passes = [self._watched.steps(call, wants_output) for call in calls]
        outputs: list[Sequence[object]] = []
        replies: Sequence[Tensor | None] = [None] * len(calls)
        while True:
            with self.blaming(feed):
                steps = list(_advance(passes, replies, outputs))
            if outputs:
                return self.joined(outputs, calls, len(feed)) if wants_output else None
            replies = _show(observer, steps[0][0], [x for _, x in steps], calls, feed)

    def joined(
        self, outputs: Sequence[Sequence[object]], calls: Sequence[Inputs], samples: int
    ) -> object:
        """The outputs of the calls as those of one. An output without a row a sample is None."""
        if len(calls) == 1 and sizes_of(calls) == [samples]:
            return self._graph.wrap(outputs[0])
        return self._graph.wrap(
            [_rows(parts, sizes_of(calls), samples) for parts in zip(*outputs, strict=True)]
        )

    @contextmanager
    def blaming(self, feed: Feed) -> Iterator[None]:
        """A graph has no code of its own to fail, so it is the machine's fault or the record's."""
        try:
            yield
        except (MonitorError, SamplesMixed):
            raise
        except Exception as error:
            brief = " ".join(str(error).split())[:400]
            if isinstance(error, MemoryError) or any(each in str(error) for each in _LACK_OF_MEANS):
                raise MonitorError(f"{self._model} could not run: {brief}") from error
            raise BadRecord(Cause.WRONG_SHAPE, f"{self._model} refuses {feed}: {brief}") from error


def sizes_of(calls: Sequence[Inputs]) -> list[int]:
    return [len(next(iter(call.values()))) for call in calls]


def _advance(
    passes: Sequence[Steps], replies: Sequence[Tensor | None], outputs: list[Sequence[object]]
) -> Iterator[tuple[GraphLayer, Tensor]]:
    for steps, reply in zip(passes, replies, strict=True):
        try:
            yield steps.send(reply)
        except StopIteration as end:
            outputs.append(end.value)


def _show(
    observer: Observer,
    layer: GraphLayer,
    parts: Sequence[Tensor],
    calls: Sequence[Inputs],
    feed: Feed,
) -> Sequence[Tensor | None]:
    """Show the observer the calls' tensors as one, and return each call's replacement."""
    sizes, rows = sizes_of(calls), [len(part) for part in parts]
    whole = torch.cat(list(parts)) if len(parts) > 1 else parts[0]
    x, real = whole.movedim(layer.axis, 1), feed.real
    if rows == sizes:
        x = x[: len(feed)]
    elif real is not None:  # the repeats of the last sample cannot be told from it, so they stay
        real = real[torch.arange(sum(sizes)).clamp(max=len(feed) - 1)]
    real = None if real is None else at_layer(real.to(x.device), x, convolved=layer.axis == 1)
    replacement = observer(layer, x, real)
    if replacement is None:
        return [None] * len(parts)
    whole = whole.clone()
    whole.movedim(layer.axis, 1)[: len(x)] = replacement
    return list(whole.split(rows))


def _rows(parts: Sequence[object], sizes: Sequence[int], samples: int) -> Tensor | None:
    tensors = [part for part in parts if isinstance(part, Tensor) and part.ndim]
    if [len(x) for x in tensors] != sizes or len({x.shape[1:] for x in tensors}) > 1:
        return None
    return torch.cat(tensors)[:samples]
