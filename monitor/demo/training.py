"""Seeded training of the demo's zoo: a model for clean images, and specialists for shifts."""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from monitor.demo import data, nets
from monitor.demo.data import Images

MODELS = {"day": "clean", "night": "night", "noise": "noise"}
"""Each model, and the shift that it is trained on. The others are fine-tuned from the first."""

_MEAN, _STD = 0.29, 0.35
_BATCH = 50


def train_zoo(
    folder: Path,
    names: Sequence[str] = tuple(MODELS),
    *,
    quick: bool = False,
    references: bool = False,
    trained: Callable[[str, float], None] = lambda name, accuracy: None,
) -> Path:
    """Write the weights of these `MODELS` and their manifest into `folder`, and return its path.

    `quick` gives up a few points of accuracy. With `references`, each entry names known-good
    data, `<model>.npz`. `trained` hears of each model and its validation accuracy.
    """
    folder.mkdir(parents=True, exist_ok=True)
    first_epochs, later_epochs = (2, 1) if quick else (6, 3)
    entries: dict[str, dict[str, Any]] = {}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        parent = nets.build()
        for name in names:
            shift = MODELS[name]
            network = copy.deepcopy(parent) if entries else parent
            _fit(network, shift, later_epochs if entries else first_epochs)
            save_file(network.state_dict(), folder / f"{name}.safetensors")
            reference = data.reference().shifted(shift)
            score = round(accuracy(network, reference), 3)
            entries[name] = {"weights": f"{name}.safetensors", "accuracy": score}
            if references:
                entries[name]["reference"] = reference.save(folder / f"{name}.npz").name
            trained(name, score)
    return _write_manifest(folder / "zoo.yaml", entries)


def load(weights: Path) -> nn.Module:
    network = nets.build()
    network.load_state_dict(load_file(weights))
    return network.eval()


@torch.inference_mode()
def accuracy(network: nn.Module, images: Images) -> float:
    predictions = network(_normalised(images)).argmax(dim=1).numpy()
    return float((predictions == images.labels).mean())


def _fit(network: nn.Module, shift: str, epochs: int) -> None:
    images, rng = data.train(), np.random.default_rng(0)
    steps = len(images) // _BATCH
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    network.train()
    batches = np.concatenate([rng.permutation(len(images)) for _ in range(epochs)])
    rates = np.interp(range(epochs * steps), [0, steps / 4, epochs * steps], [1e-3, 6e-3, 0])
    for rows, rate in zip(batches.reshape(-1, _BATCH), rates, strict=True):
        batch = images[rows].shifted(shift, rng)
        logits = network(_normalised(batch))
        optimiser.param_groups[0]["lr"] = float(rate)
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits, torch.from_numpy(batch.labels)).backward()
        optimiser.step()
    network.eval()


def _normalised(images: Images) -> Tensor:
    return (torch.from_numpy(images.inputs) / 255 - _MEAN) / _STD


def _write_manifest(path: Path, entries: dict[str, dict[str, Any]]) -> Path:
    defaults = {
        "factory": "monitor.demo.nets:build",
        "input_shape": [1, 28, 28],
        "classes": list(data.CLASSES),
        "preprocess": {"mean": [_MEAN], "std": [_STD]},
    }
    manifest = {"defaults": defaults, "models": entries}
    path.write_text(yaml.safe_dump(manifest, sort_keys=False, default_flow_style=None))
    return path
