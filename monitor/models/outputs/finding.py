"""Where in a network's output its class scores lie. The probe runs this inside compiled code."""

from collections.abc import Mapping
from typing import TypeGuard

from torch import Tensor

_SCORE_NAMES = ("logits", "out", "probabilities", "probs")  # torchvision's segmenters say `out`


def find_scores(raw: object, samples: int) -> Tensor | None:
    """The tensor with a score per class on its second axis, if there plainly is one."""
    found = main_tensor(raw)
    if not has_rows(found, samples):
        return None
    if found.ndim == 1 or (found.ndim > 3 and found.shape[2:].numel() == 1):
        return found.reshape(samples, -1)
    # Three axes may be queries, tokens or time steps, with the classes on either side.
    return None if found.ndim == 3 else found


def unsqueezed(raw: object, samples: int) -> object:
    """A network that calls `squeeze()` loses the first axis of a lone sample."""
    return raw.reshape(1, -1) if samples == 1 and isinstance(raw, Tensor) and raw.ndim < 2 else raw


def main_tensor(raw: object) -> Tensor | None:
    """The part named as scores, a container's only item, or the first of `(logits, features)`."""
    if isinstance(raw, Tensor):
        return raw
    if (named := named_part(raw, *_SCORE_NAMES)) is not None:
        return named
    if not isinstance(raw, tuple | list) or not raw or not isinstance(raw[0], Tensor):
        return None
    first: Tensor = raw[0]
    if len(raw) > 1 and first.ndim != 2:
        return None
    # Features are wider than logits as a rule; any other pair could be either way round.
    rivals = [other for other in raw[1:] if isinstance(other, Tensor) and other.ndim == 2]
    return first if all(other.shape[1] > first.shape[1] for other in rivals) else None


def named_part(raw: object, *names: str) -> Tensor | None:
    """The first tensor that `raw` holds under one of these keys or attributes."""
    for name in names:
        part = raw.get(name) if isinstance(raw, Mapping) else getattr(raw, name, None)
        if isinstance(part, Tensor):
            return part
    return None


def has_rows(value: object, samples: int) -> TypeGuard[Tensor]:
    if not isinstance(value, Tensor):
        return False
    return value.is_floating_point() and value.numel() > 0 and value.shape[:1] == (samples,)
