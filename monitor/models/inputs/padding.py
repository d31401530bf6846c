"""Which positions of a sample are real, and which are padding that must not count."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from monitor.domain.records import MASKS, UNNAMED


def real_positions(inputs: Mapping[str, Tensor], pad_id: int | None) -> Tensor | None:
    """By a mask among the inputs, or else by the runs of `pad_id` at the ends of the first.

    Returns booleans, `(samples, tokens)` or `(samples, height, width)`. Never waits for a GPU.
    """
    for name, mask in inputs.items():
        if name in MASKS and (real := _read_mask(name, mask)) is not None:
            return real
    ids = inputs.get(UNNAMED)
    if pad_id is None or ids is None or ids.ndim != 2 or ids.is_floating_point():
        return None
    # Only at the ends, since some vocabularies pad with the token that separates sentences.
    tokens = ids != pad_id
    return _never_empty((tokens.cumsum(1) > 0) & (tokens.flip(1).cumsum(1).flip(1) > 0))


def extent(real: Tensor) -> tuple[slice, ...]:
    """The smallest box around the real positions of one sample."""
    return tuple(slice(int(at.min()), int(at.max()) + 1) for at in real.nonzero().T)


def at_layer(real: Tensor, x: Tensor, convolved: bool) -> Tensor | None:
    """Which values of a layer's input, `(rows, channels, ...)`, come from real positions.

    The result broadcasts to `x`, and is None for a layer that has lost the positions, as one does
    after pooling. `convolved` says that a sequence of another length is still the same sequence.
    """
    samples, *sides = real.shape
    rows, _, *positions = x.shape
    if rows == samples and len(sides) == 1 and sides[0] in positions:  # perhaps beside heads
        shape = [samples] + [1] * (x.ndim - 1)
        shape[2 + positions.index(sides[0])] = sides[0]
        return real.view(shape)
    if len(sides) == 1 and [*positions, rows] == [samples, *sides]:  # tokens first
        return real.T[:, None]
    if rows == real.numel() and not positions:  # a row for each token
        return real.reshape(-1, 1)
    if rows == samples and len(positions) == len(sides) and (convolved or len(sides) > 1):
        return resized(real, positions)[:, None]
    return None


def resized(mask: Tensor, sides: Sequence[int]) -> Tensor:
    """A mask whose last axes have these lengths."""
    for axis, wanted in enumerate(sides, start=mask.ndim - len(sides)):
        size = mask.shape[axis]
        # A convolution of stride 1 shortens an axis by a few places, whatever its length.
        if wanted < size < 1.5 * wanted:  # a place is real if both ends of its reach are
            mask = mask.narrow(axis, 0, wanted) & mask.narrow(axis, size - wanted, wanted)
        else:
            mask = mask.index_select(
                axis, torch.arange(wanted, device=mask.device) * size // wanted
            )
    return mask


def unnested(x: Tensor) -> tuple[Tensor, Tensor]:
    """The padded form of sequences of several lengths, and its real positions.

    torch's `TransformerEncoder` nests its input when it serves with a mask.
    """
    marks = [each.new_ones(len(each), dtype=torch.bool) for each in x.unbind()]
    return x.to_padded_tensor(0.0), pad_sequence(marks, batch_first=True)


def _read_mask(name: str, mask: Tensor) -> Tensor | None:
    if name == "pixel_mask":
        mask = mask[:, 0] if mask.ndim == 4 else mask
    # An attention mask of more axes says which tokens see which, not which are padding.
    if mask.ndim != (3 if name == "pixel_mask" else 2) or not mask.numel():
        return None
    return _never_empty(mask != 0 if MASKS[name] else mask == 0)


def _never_empty(real: Tensor) -> Tensor:
    """A sample that is all padding counts as its first position, so that it has moments."""
    flat = real.flatten(1).contiguous()
    flat[:, 0] |= ~flat.any(dim=1)
    return flat.view(real.shape)
