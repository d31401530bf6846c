"""A natural shift: a ResNet tuned on one style of picture in Office-Caltech, shown the rest."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import nn

from benchmarks.common.images import CACHE, Images
from benchmarks.common.training import DEVICE, FAST_BFLOAT16
from benchmarks.tasks import photos
from benchmarks.tasks.task import Role, Shift, Task

SIDE = 112
DOMAINS = ("amazon", "Caltech", "webcam", "dslr")
# Each model's architecture, and the domains that it is tuned on.
MODELS: dict[Role, dict[str, tuple[str, tuple[str, ...]]]] = {
    "choose": {"office-Caltech": ("resnet18", ("Caltech",))},
    "report": {
        "office-amazon": ("resnet18", ("amazon",)),
        "office-cameras": ("resnet18", ("webcam", "dslr")),
        "office-amazon-resnet50": ("resnet50", ("amazon",)),
        "office-cameras-resnet50": ("resnet50", ("webcam", "dslr")),
    },
}
_FEWEST_REFERENCE = 200
_STEPS, _BATCH = 40, 32


def load(data: Path, domain: str) -> Images:
    classes = sorted(each for each in (data / "office-caltech" / domain).iterdir() if each.is_dir())
    files = [(f, label) for label, each in enumerate(classes) for f in sorted(each.glob("*.jpg"))]
    return photos.read(domain, files, SIDE)


def tasks(data: Path, role: Role) -> Iterator[Task]:
    return (task(data, name, *model) for name, model in MODELS[role].items())


def task(data: Path, name: str, architecture: str, sources: tuple[str, ...]) -> Task:
    own = _together([load(data, source) for source in sources])
    first = round(0.45 * len(own))
    second = max(round(0.8 * len(own)), first + _FEWEST_REFERENCE)
    train, reference, clean = own[:first], own[first:second], own[second:]
    weights = CACHE / "office" / f"{name.removeprefix('office-')}.safetensors"
    if not weights.exists():
        weights.parent.mkdir(parents=True, exist_ok=True)
        safetensors.torch.save_file(_tuned(architecture, train).state_dict(), weights)
    entry = {
        "factory": "timm:create_model",
        "args": {"model_name": architecture, "num_classes": train.classes},
        "weights": str(weights),
        "preprocess": photos.NORMALISE,
    }
    shifts = {each: Shift(load(data, each)) for each in DOMAINS if each not in sources}
    return Task("natural", name, entry, reference, shifts | {"clean": Shift(clean)}, repeats=3)


def _together(parts: list[Images]) -> Images:
    if len(parts) == 1:
        return parts[0]
    inputs, labels = zip(*((each.inputs, each.labels) for each in parts), strict=True)
    whole = Images(np.concatenate(inputs), np.concatenate(labels))
    return whole[np.random.default_rng(0).permutation(len(whole))]


def _tuned(architecture: str, train: Images) -> nn.Module:
    """Only BatchNorm and the head learn."""
    import timm

    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    network = timm.create_model(f"{architecture}.a1_in1k", True, num_classes=train.classes)
    network.to(DEVICE).requires_grad_(False).train()
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d | nn.Linear):
            module.requires_grad_(True)
    optimiser = torch.optim.Adam(each for each in network.parameters() if each.requires_grad)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, _STEPS)
    mean, std = (torch.tensor(each)[:, None, None] for each in photos.NORMALISE.values())
    for _ in range(_STEPS):
        batch = train.draw(_BATCH, rng)
        pixels = torch.from_numpy(batch.inputs).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", torch.bfloat16, enabled=FAST_BFLOAT16):
            logits = network(((pixels / 255 - mean) / std).to(DEVICE))
            loss = nn.functional.cross_entropy(logits, torch.from_numpy(batch.labels).to(DEVICE))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network.cpu().eval()
