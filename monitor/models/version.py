"""A model's version: the SHA-256 of its state dict."""

import hashlib
import re

import torch
from torch import nn


class Versioned(nn.Module):
    """A module whose weights are in an exported file, which gives it its version."""

    def __init__(self, version: str) -> None:
        super().__init__()
        self.version = version


def version_of(module: nn.Module) -> str:
    """The same on every device and memory layout, and through `torch.compile` or DataParallel."""
    if isinstance(module, Versioned):
        return module.version
    digest = hashlib.sha256()
    state = {plain_name(key): value for key, value in unwrap(module).state_dict().items()}
    for key, tensor in sorted(state.items()):
        if isinstance(tensor, torch.Tensor):
            digest.update(f"{key} {tensor.dtype} {list(tensor.shape)}\n".encode())
            flat = (tensor.dequantize() if tensor.is_quantized else tensor).cpu().reshape(-1)
            digest.update(flat.contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def unwrap(module: nn.Module) -> nn.Module:
    """The network inside `torch.compile` and the data-parallel wrappers."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrap(module.module)
    inner = module._modules.get("_orig_mod")
    return module if inner is None else unwrap(inner)


def plain_name(name: str) -> str:
    """A module's or tensor's name without the step that `torch.compile` adds."""
    return re.sub(r"\b_orig_mod\.|\._orig_mod$", "", name)
