"""Training a few of a network's tensors, in eval mode so that a step does not depend on its mix."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from monitor.domain.errors import ModelError


def train(
    tensors: Sequence[Tensor], losses: Sequence[Callable[[], Tensor]], rate: float, seconds: float
) -> None:
    """One cycle of Adam, a step for each loss. It is hurried if it would outlast `seconds`."""
    optimiser = torch.optim.Adam(tensors, betas=(0.8, 0.99), foreach=True)
    started = time.monotonic()
    try:
        for tensor in tensors:
            tensor.requires_grad_(True)
        for step, loss in enumerate(losses):
            elapsed = (time.monotonic() - started) / max(seconds, 1e-9)
            if (progress := max((step + 0.5) / len(losses), elapsed)) >= 1:
                break
            optimiser.param_groups[0]["lr"] = float(np.interp(progress, [0, 0.2, 1], [0, rate, 0]))
            optimiser.zero_grad()
            with torch.enable_grad():
                torch.autograd.backward(loss())
            optimiser.step()
    except RuntimeError as error:
        raise ModelError(f"it cannot be trained: {str(error).splitlines()[0]}") from error
    finally:
        optimiser.zero_grad()
        for tensor in tensors:
            tensor.requires_grad_(False)
    if not all(tensor.isfinite().all() for tensor in tensors):
        raise ModelError("its training diverged")


@contextmanager
def watching(
    modules: Sequence[nn.Module], see: Callable[[nn.Module, Tensor, Tensor], None]
) -> Iterator[None]:
    """Show `see` what each of the modules takes first and returns, if both are tensors."""

    def hook(module: nn.Module, args: tuple[object, ...], output: object) -> None:
        x = args[0] if args else None
        if isinstance(x, Tensor) and isinstance(output, Tensor) and output.is_floating_point():
            see(module, x, output)

    handles = [module.register_forward_hook(hook) for module in modules]
    try:
        yield
    finally:
        for handle in handles:
            handle.remove()
