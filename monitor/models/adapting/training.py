"""Training a few of a network's tensors, in eval mode so that a step does not depend on its mix."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from monitor.domain.errors import ModelError


def train(
    rates: Mapping[Tensor, float], losses: Sequence[Callable[[], Tensor]], seconds: float
) -> None:
    """One cycle of Adam up to each tensor's rate, a step for each loss.

    It is hurried if it would outlast `seconds`.
    """
    tensors = list(rates)
    optimiser = torch.optim.Adam([{"params": [tensor]} for tensor in tensors], betas=(0.8, 0.99))
    started = time.monotonic()
    try:
        for tensor in tensors:
            tensor.requires_grad_(True)
        for step, loss in enumerate(losses):
            elapsed = (time.monotonic() - started) / max(seconds, 1e-9)
            if (progress := max((step + 0.5) / len(losses), elapsed)) >= 1:
                break
            share = float(np.interp(progress, [0, 0.2, 1], [0, 1, 0]))
            for group, rate in zip(optimiser.param_groups, rates.values(), strict=True):
                group["lr"] = share * rate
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
