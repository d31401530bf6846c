"""A natural shift: a ResNet-18 tuned on one style of picture in Office-Caltech, shown the rest."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import nn

from benchmarks.common.images import CACHE, Images
from benchmarks.common.training import FAST_BFLOAT16
from benchmarks.tasks import photos
from benchmarks.tasks.task import Role, Shift, Task

SIDE = 112
DOMAINS = ("amazon", "Caltech", "webcam", "dslr")
SOURCES: dict[Role, tuple[str, ...]] = {"choose": (), "report": ("amazon", "Caltech")}
_STEPS, _BATCH = 40, 32


def load(data: Path, domain: str) -> Images:
    classes = sorted(each for each in (data / "office-caltech" / domain).iterdir() if each.is_dir())
    files = [(f, label) for label, each in enumerate(classes) for f in sorted(each.glob("*.jpg"))]
    return photos.read(domain, files, SIDE)


def tasks(data: Path, role: Role) -> Iterator[Task]:
    for source in SOURCES[role]:
        own = load(data, source)
        cuts = round(0.45 * len(own)), round(0.8 * len(own))
        train, reference, clean = own[: cuts[0]], own[cuts[0] : cuts[1]], own[cuts[1] :]
        weights = CACHE / "office" / f"{source}.safetensors"
        if not weights.exists():
            weights.parent.mkdir(parents=True, exist_ok=True)
            safetensors.torch.save_file(_tuned(train).state_dict(), weights)
        entry = {
            "factory": "timm:create_model",
            "args": {"model_name": "resnet18", "num_classes": train.classes},
            "weights": str(weights),
            "preprocess": photos.NORMALISE,
        }
        shifts = {each: Shift(clean if each == source else load(data, each)) for each in DOMAINS}
        shifts["clean"] = shifts.pop(source)
        yield Task("natural", f"office-{source}", entry, reference, shifts)


def _tuned(train: Images) -> nn.Module:
    """Only BatchNorm and the head learn."""
    import timm

    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=train.classes)
    network.requires_grad_(False).train()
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
            logits = network((pixels / 255 - mean) / std)
            loss = nn.functional.cross_entropy(logits, torch.from_numpy(batch.labels))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network.eval()
