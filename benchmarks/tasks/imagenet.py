"""Pretrained models of 1,000 classes, on one ImageNet photo a class.

So the reference and the windows share no class, which is the hardest case for a class mix.
"""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.common.corruptions import corrupt, upside_down
from benchmarks.common.images import Images
from benchmarks.tasks import photos
from benchmarks.tasks.task import IMAGE_KINDS, Role, Shift, Task, corruptions

SIDE = 224
VIT = {
    "factory": "transformers:AutoModelForImageClassification.from_pretrained",
    "args": {"pretrained_model_name_or_path": "google/vit-base-patch16-224"},
    "preprocess": {"mean": 0.5, "std": 0.5},
}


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
    every = load(data, SIDE)
    reference, pool = every[:500], every[500:]
    shifts = corruptions(pool, IMAGE_KINDS[role], (2, 4))
    if role == "choose":
        yield Task("imagenet", "resnet18-choose", resnet("resnet18"), reference, shifts)
        return
    shifts["dark-blur"] = Shift(pool, lambda x, rng: corrupt(corrupt(x, "dark", 3), "blur", 2))
    shifts["upside-down"] = Shift(pool, lambda x, rng: upside_down(x))
    entries = {"resnet18": resnet("resnet18"), "resnet50": resnet("resnet50"), "vit": VIT}
    for name, entry in entries.items():
        yield Task("imagenet", name, entry, reference, shifts)
