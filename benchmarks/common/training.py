"""Seeded training and plain evaluation of the small networks."""

import os
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.common.images import Images

PREPROCESS = {"mean": [0.5, 0.5, 0.5], "std": [0.25, 0.25, 0.25]}
BATCH = 64
DEVICE = os.environ.get("BENCHMARK_DEVICE", "cpu")
FAST_BFLOAT16 = torch.cpu._is_avx512_bf16_supported()  # elsewhere it is emulated, and slower

Augment = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def to_tensor(inputs: np.ndarray) -> Tensor:
    """Apply `PREPROCESS` to `uint8` images."""
    pixels = torch.from_numpy(inputs).contiguous(memory_format=torch.channels_last)
    return (pixels / 255 - PREPROCESS["mean"][0]) / PREPROCESS["std"][0]


def train(
    network: nn.Module,
    images: Images,
    epochs: int,
    *,
    seed: int = 0,
    rate: float = 0.01,
    augment: Augment | None = None,
    after_epoch: Callable[[int], None] | None = None,
) -> nn.Module:
    """Train in place with flips and one learning-rate cycle; return it in eval mode."""
    rng = np.random.default_rng(seed)
    steps = len(images) // BATCH
    network.to(DEVICE, memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, epochs * steps)
    for epoch in range(1, epochs + 1):
        network.train()
        for rows in rng.permutation(len(images))[: steps * BATCH].reshape(steps, BATCH):
            batch = images[rows]
            batch.inputs[::2] = batch.inputs[::2, ..., ::-1]
            inputs = augment(batch.inputs, rng) if augment else batch.inputs
            with torch.autocast("cpu", torch.bfloat16, enabled=FAST_BFLOAT16):
                logits = network(to_tensor(inputs).to(DEVICE))
                labels = torch.from_numpy(batch.labels).to(DEVICE)
                loss = nn.functional.cross_entropy(logits, labels)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
        network.eval()
        if after_epoch:
            after_epoch(epoch)
    return network.cpu()


@torch.inference_mode()
def predict(network: nn.Module, inputs: np.ndarray) -> np.ndarray:
    """Logits, in float32."""
    chunks = [inputs[start : start + 128] for start in range(0, len(inputs), 128)]
    return torch.cat([network(to_tensor(chunk)) for chunk in chunks]).numpy()


def accuracy(network: nn.Module, images: Images) -> float:
    return float((predict(network, images.inputs).argmax(axis=1) == images.labels).mean())
