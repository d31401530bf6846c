"""Fitting a feed to a graph's inputs, whose types, layouts and batch size were fixed at export."""

from collections.abc import Sequence

import torch
from torch import Tensor

from monitor.domain.errors import BadRecord, Cause, ModelError
from monitor.domain.records import MASKS, UNNAMED
from monitor.models.backends.exported.graph import Inputs, Port
from monitor.models.inputs.feed import Feed, Signature

_IMPLIED = frozenset({*MASKS, "token_type_ids", "position_ids"})
"""Inputs that an eager network makes up when it is not given them, and that a graph requires."""


class Ports:
    def __init__(self, model: str, ports: Sequence[Port], records_channels_last: bool) -> None:
        """Raises `ModelError`."""
        if not ports:
            raise ModelError("it takes no inputs")
        self._model = model
        self._ports = sorted(ports, key=lambda port: port.name in _IMPLIED)
        self._records_channels_last = records_channels_last
        self.fewest = max(port.fewest for port in ports)
        self.most = min((port.most for port in ports if port.most), default=None)
        if self.most and self.most < self.fewest:
            shapes = " and ".join(f"{port.name} has {port.most}" for port in ports if port.most)
            raise ModelError(f"the first axis of each input must be the sample, but {shapes} rows")

    @property
    def signature(self) -> Signature:
        first = self._ports[0]
        shape = first.shape or ()
        takes_images = len(shape) == 3
        channels = shape[-1 if first.channels_last else 0] if takes_images else None
        tokens = shape[0] if len(shape) == 1 and _takes_ids(first) else None
        sides = tuple(filter(None, shape))
        is_fixed = len(self._ports) == 1 and first.dtype.is_floating_point and sides == first.shape
        return Signature(
            shape=sides if is_fixed else None,
            names=tuple(port.name for port in self._ports),
            required=frozenset(port.name for port in self._ports) - _IMPLIED,
            channels=channels if channels in (1, 3) else None,
            takes_images=takes_images,
            takes_ids=any(_takes_ids(port) and port.name not in MASKS for port in self._ports),
            max_tokens=tokens,
            fixed_tokens=tokens,
            fixed_samples=self.fewest,
        )

    def calls(self, feed: Feed, samples: int | None = None) -> list[Inputs]:
        """The inputs of calls of about that many samples. Raises `BadRecord` or `ModelError`.

        The last sample is repeated if the last call would be too small for the graph.
        """
        inputs = self._bound(feed)
        size = max(self.fewest, min(samples or len(feed), self.most or len(feed)))
        calls: list[Inputs] = []
        for start in range(0, len(feed), size):
            rows: slice | Tensor = slice(start, start + size)
            if len(feed) - start < self.fewest:
                rows = torch.arange(start, start + self.fewest).clamp(max=len(feed) - 1)
            calls.append({name: x[rows] for name, x in inputs.items()})
        return calls

    def _bound(self, feed: Feed) -> Inputs:
        given = dict(feed.inputs)
        if UNNAMED in given:
            given[self._ports[0].name] = given.pop(UNNAMED)
        if lacking := sorted(self.signature.required - given.keys()):
            raise BadRecord(
                Cause.WRONG_SHAPE,
                f"{self._model} also takes {', '.join(lacking)}; name each input in the records",
            )
        first = given[self._ports[0].name]
        inputs = {}
        for port in self._ports:
            x = given[port.name] if port.name in given else _implied(port.name, first)
            inputs[port.name] = self._typed(port, self._arranged(port, x)).contiguous()
        return inputs

    def _arranged(self, port: Port, x: Tensor) -> Tensor:
        """Feeds have channels first, unless records have them last and the manifest is silent."""
        forms = [x]
        if port.channels_last and x.ndim == 4:
            forms.insert(0 if self._records_channels_last else 1, x.permute(0, 2, 3, 1))
        for form in forms:
            if _fits(form.shape[1:], port.shape):
                return form
        takes = ", ".join(str(size or "any") for size in port.shape or ())
        raise BadRecord(
            Cause.WRONG_SHAPE,
            f"{self._model} was exported for {port.name} of shape [{takes}], and a sample has "
            f"shape {list(x.shape[1:])}",
        )

    def _typed(self, port: Port, x: Tensor) -> Tensor:
        if port.dtype == torch.uint8 and x.is_floating_point():
            if x.min() < 0 or x.max() > 1:
                raise BadRecord(
                    Cause.WRONG_TYPE,
                    f"{self._model} takes uint8 pixels and normalises them itself; send it images "
                    "or uint8, and remove mean and std from its preprocess",
                )
            x = (x * 255).round()
        typed = x.to(port.dtype)
        if _takes_ids(port) and not (typed == x).all():
            kind = str(port.dtype).removeprefix("torch.")
            detail = f"{self._model} takes {port.name} as {kind}, and these values do not fit that"
            raise BadRecord(Cause.WRONG_TYPE, detail)
        return typed


def _takes_ids(port: Port) -> bool:
    return port.dtype in (torch.int8, torch.int16, torch.int32, torch.int64)


def _fits(shape: Sequence[int], wanted: Sequence[int | None] | None) -> bool:
    if wanted is None:
        return True
    pairs = zip(shape, wanted, strict=False)
    return len(shape) == len(wanted) and all(fixed in (None, size) for size, fixed in pairs)


def _implied(name: str, first: Tensor) -> Tensor:
    shape = (len(first), *first.shape[-2:]) if name == "pixel_mask" else first.shape[:2]
    if name == "position_ids":
        return torch.arange(shape[-1]).expand(shape)
    return torch.full(shape, int(MASKS.get(name, 0)))
