"""How much each layer counts in the drift score, by how sensitive the output is to it."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from monitor.domain.errors import ModelError
from monitor.domain.records import UNNAMED
from monitor.models.backends.eager.runner import Runner
from monitor.models.backends.eager.taps import Tap
from monitor.models.factories import explained
from monitor.models.inputs.feed import Feed

NOISE_SAMPLES = 8


def gradient_weights(
    runner: Runner, taps: Sequence[Tap], shape: tuple[int, ...], relative: bool
) -> dict[str, float]:
    """Weigh layers by the gradient of the output with respect to their own scale and bias.

    The inputs are seeded noise, so the weights belong to the model and never to live data. The
    largest is 1, which a layer without parameters also keeps.
    """
    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(NOISE_SAMPLES, *shape, generator=generator)
    owned = {tap.name: tensors for tap in taps if (tensors := _affine(tap))}
    leaves = [tensor for tensors in owned.values() for tensor in tensors]
    with explained("its gradients, for drift.weights, cannot be computed"), torch.enable_grad():
        for leaf in leaves:
            leaf.requires_grad_(True)
        for sample in noise.split(1):
            output = runner.differentiate(Feed({UNNAMED: sample}))
            outputs = [x for x in _tensors(output) if x.requires_grad]
            torch.stack([x.square().mean() for x in outputs]).sum().backward()
    sizes = {
        name: _norm([x.grad for x in tensors]) / ((_norm(tensors) or 1) if relative else 1)
        for name, tensors in owned.items()
    }
    for leaf in leaves:
        leaf.requires_grad_(False).grad = None
    largest = max(sizes.values())
    if not 0 < largest < float("inf"):
        raise ModelError("its gradients are zero or not finite; give drift.weights as numbers")
    # Rounded, so that replicas on different processors agree.
    return {name: float(f"{size / largest:.3g}") for name, size in sizes.items()}


def _affine(tap: Tap) -> list[Tensor]:
    found = (getattr(tap.module, name, None) for name in ("weight", "bias"))
    return [x for x in found if isinstance(x, Tensor)] or list(tap.module.parameters())


def _tensors(output: object) -> list[Tensor]:
    if isinstance(output, Tensor):
        return [output]
    if isinstance(output, Mapping):
        output = list(output.values())
    parts = output if isinstance(output, list | tuple) else [getattr(output, "logits", ())]
    return [tensor for part in parts for tensor in _tensors(part)]


def _norm(tensors: Sequence[Tensor | None]) -> float:
    return float(sum(float(x.detach().square().sum()) for x in tensors if x is not None) ** 0.5)
