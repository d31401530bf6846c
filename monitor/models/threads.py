"""How many cores the numerical libraries may use."""

import torch
from threadpoolctl import ThreadpoolController


def set_threads(count: int | None) -> None:
    """None leaves it to torch, which takes every core that it can see.

    The OpenBLAS in numpy's wheels gets one. Its threads and torch's spin while they wait, so the
    two libraries slow each other down several times over when they take turns.
    """
    if count:
        torch.set_num_threads(count)
    ThreadpoolController().select(prefix="libscipy_openblas").limit(limits=1)
