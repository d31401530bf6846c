"""The compared networks: one small ResNet, varied in its head, its bounds and its training."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from benchmarks.common.images import Images, Splits
from benchmarks.common.networks import resnet
from benchmarks.common.training import BATCH, PREPROCESS, to_tensor
from benchmarks.uncertainty.duq import RbfHead, duq_loss
from monitor.uncertainty import (
    GaussianProcessHead,
    adversarial_loss,
    bound_spectral_norm,
    fit_covariance,
)

SEEN = tuple(range(8))  # the other classes are never trained on
EPOCHS = 8
MEMBERS = 5
DROPOUT = 0.1
EPSILON = 0.01 / PREPROCESS["std"][0]  # 1% of the input range
SPECTRAL_BOUND = 3.0
LENGTH_SCALE = 2.0
RANDOM_FEATURES = 512


def _plain_loss(network: nn.Module, inputs: Tensor, labels: Tensor) -> Tensor:
    return cross_entropy(network(inputs), labels)


def _random_loss(network: nn.Module, inputs: Tensor, labels: Tensor) -> Tensor:
    moved = inputs + EPSILON * (torch.rand_like(inputs) - 0.5).sign()
    return _plain_loss(network, inputs, labels) + _plain_loss(network, moved, labels)


def _adversarial_loss(network: nn.Module, inputs: Tensor, labels: Tensor) -> Tensor:
    return adversarial_loss(network, inputs, labels, cross_entropy, EPSILON)


@dataclass(frozen=True)
class Recipe:
    head: str = "linear"
    spectral: bool = False
    dropout: bool = False
    loss: Callable[..., Tensor] = _plain_loss


PERTURBATIONS = {"none": _plain_loss, "random": _random_loss, "adversarial": _adversarial_loss}
RECIPES = {
    "sngp": Recipe("gp", spectral=True),
    "dropout": Recipe(dropout=True),
    "dnn-sn": Recipe(spectral=True),
    "dnn-gp": Recipe("gp"),
    "mcd-gp": Recipe("gp", dropout=True),
    "duq": Recipe("rbf", loss=duq_loss),
    **{
        f"{perturbation}-{member}": Recipe(loss=loss)
        for perturbation, loss in PERTURBATIONS.items()
        for member in range(MEMBERS)
    },
}


def build(name: str) -> nn.Sequential:
    recipe = RECIPES[name]
    stem, first, second, pool, flatten, _, head = resnet(len(SEEN))
    layers = [stem, first, second, pool, flatten]
    if recipe.dropout:
        layers = [stem, first, nn.Dropout2d(DROPOUT), second, nn.Dropout2d(DROPOUT), pool, flatten]
    if recipe.spectral:
        bound_spectral_norm(nn.Sequential(*layers), SPECTRAL_BOUND)
    if recipe.head == "gp":
        head = GaussianProcessHead(head.in_features, len(SEEN), RANDOM_FEATURES, LENGTH_SCALE)
    elif recipe.head == "rbf":
        head = RbfHead(head.in_features, len(SEEN))
    return nn.Sequential(*layers, head)


def weights_path(data: Splits, name: str) -> Path:
    return data.cache / "uncertainty" / f"{name}.safetensors"


def trained(data: Splits, name: str) -> nn.Sequential:
    """A network in eval mode, trained on first use and then cached."""
    torch.manual_seed(zlib.crc32(name.encode()))
    network, path = build(name), weights_path(data, name)
    if not path.exists():
        train(network, RECIPES[name], data.train.of_classes(SEEN), EPOCHS)
        path.parent.mkdir(parents=True, exist_ok=True)
        state = {key: value.contiguous() for key, value in network.state_dict().items()}
        safetensors.torch.save_file(state, path)
    network.load_state_dict(safetensors.torch.load_file(path))
    return network.eval()


def train(network: nn.Module, recipe: Recipe, images: Images, epochs: int) -> None:
    steps = len(images) // BATCH
    inputs, labels = to_tensor(images.inputs), torch.from_numpy(images.labels)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, epochs * steps)
    for _ in range(epochs):
        for rows in torch.randperm(len(images))[: steps * BATCH].view(steps, BATCH):
            batch = inputs[rows].contiguous(memory_format=torch.channels_last)
            batch[::2] = batch[::2].flip(3)
            with torch.autocast("cpu", torch.bfloat16):
                loss = recipe.loss(network, batch, labels[rows])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    network.eval()
    if recipe.head == "gp":
        fit_covariance(network, inputs.split(256))
