"""How many cores a forward pass may use."""

import torch


def set_threads(count: int | None) -> None:
    """None leaves it to torch, which takes every core that it can see."""
    if count:
        torch.set_num_threads(count)
