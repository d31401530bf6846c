"""Pretrained models of 1,000 classes, on one ImageNet photo a class.

So the reference and the windows share no class, which is the hardest case for a class mix.
"""

from collections.abc import Iterator
from pathlib import Path

from torch import Tensor, nn

from benchmarks.common.corruptions import corrupt, upside_down
from benchmarks.common.images import Images
from benchmarks.tasks import photos
from benchmarks.tasks.task import IMAGE_KINDS, Role, Shift, Task, corruptions

SIDE, WINDOW = 160, 128  # small enough for a CPU


class Vit(nn.Module):
    """ViT-B/16, with its positions resampled to the size of the photos."""

    def __init__(self) -> None:
        from transformers import AutoModelForImageClassification

        super().__init__()
        self.vit = AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")

    def forward(self, pixels: Tensor) -> Tensor:
        return self.vit(pixels, interpolate_pos_encoding=True).logits


def load(data: Path, side: int) -> Images:
    """The files are named after their synsets, whose order is that of the classes."""
    files = sorted((data / "imagenet-sample-images").glob("n*.JPEG"))
    return photos.read("imagenet", [(file, label) for label, file in enumerate(files)], side)


def resnet(name: str) -> dict[str, object]:
    return {
        "factory": "timm:create_model",
        "args": {"model_name": f"{name}.a1_in1k", "pretrained": True},
        "preprocess": photos.NORMALISE,
    }


def tasks(data: Path, role: Role) -> Iterator[Task]:
    """The slower a model, the fewer shifts it meets."""
    every = load(data, SIDE)
    reference, pool = every[:500], every[500:]
    shifts = corruptions(pool, IMAGE_KINDS[role], (2, 4))
    if role == "choose":
        yield Task("imagenet", "resnet18-choose", resnet("resnet18"), reference, shifts, WINDOW)
        return
    shifts["dark-blur"] = Shift(pool, lambda x, rng: corrupt(corrupt(x, "dark", 3), "blur", 2))
    shifts["upside-down"] = Shift(pool, lambda x, rng: upside_down(x))
    yield Task("imagenet", "resnet18", resnet("resnet18"), reference, shifts, WINDOW)
    shifts = {name: shift for name, shift in shifts.items() if not name.endswith("-2")}
    yield Task("imagenet", "resnet50", resnet("resnet50"), reference, shifts, WINDOW)
    shifts = {name: shifts[name] for name in ("clean", "impulse-4", "jpeg-4", "upside-down")}
    vit = {"factory": f"{__name__}:Vit", "preprocess": {"mean": 0.5, "std": 0.5}}
    yield Task("imagenet", "vit", vit, reference, shifts, WINDOW)
