"""What a network takes, and the inputs of one forward pass."""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Signature:
    """What a backend can tell of its network. The manifest's word comes first."""

    names: tuple[str, ...] = ()  # of its inputs, in order
    required: frozenset[str] = frozenset()
    takes_any_name: bool = False
    shape: tuple[int, ...] | None = None  # of a sample, if it is one input of floats of one shape
    channels: int | None = None  # of its images, if they are grey or colour
    takes_images: bool = False
    takes_ids: bool = False
    pad_id: int | None = None
    max_tokens: int | None = None
    fixed_tokens: int | None = None  # in each sample, if it takes no other number
    fixed_samples: int = 1  # a pass costs as much as the next multiple of this many
    classes: int | None = None  # that it tells apart


@dataclass(frozen=True, eq=False)
class Feed:
    """Tensors with a row for each sample. The network's first input is `UNNAMED`."""

    inputs: Mapping[str, Tensor]
    real: Tensor | None = None  # (samples, positions...), False at padding; None without padding

    def __len__(self) -> int:
        return len(next(iter(self.inputs.values())))

    def __getitem__(self, rows: slice | list[int]) -> "Feed":
        inputs = {name: x[rows] for name, x in self.inputs.items()}
        return Feed(inputs, None if self.real is None else self.real[rows])

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        """Those of one sample."""
        return tuple(tuple(x.shape[1:]) for x in self.inputs.values())

    @property
    def size(self) -> int:
        return sum(x.numel() for x in self.inputs.values())

    def __str__(self) -> str:
        return "samples of shape " + " and ".join(str(list(shape)) for shape in self.shapes)
