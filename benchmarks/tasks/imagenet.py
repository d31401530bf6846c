"""Pretrained models of 1,000 classes, on one ImageNet photo a class.

So the reference and the windows share no class, which is the hardest case for a class mix.
"""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.common.corruptions import corrupt, upside_down
from benchmarks.common.images import Images
from benchmarks.tasks import photos
from benchmarks.tasks.task import IMAGE_KINDS, Role, Shift, Task, corruptions

WINDOW = 128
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
    small, kinds = load(data, 160), IMAGE_KINDS[role]
    pool = small[500:]

    def task(name: str, entry: dict[str, object], shifts: dict[str, Shift]) -> Task:
        return Task("imagenet", name, entry, small[:500], shifts, WINDOW, both_mixes=False)

    if role == "choose":
        yield task("resnet18-choose", resnet("resnet18"), corruptions(pool, kinds, (3,)))
        return
    shifts = corruptions(pool, kinds, (4,)) | {
        "dark-blur": Shift(pool, lambda x, rng: corrupt(corrupt(x, "dark", 3), "blur", 2)),
        "upside-down": Shift(pool, lambda x, rng: upside_down(x)),
    }
    yield task("resnet18", resnet("resnet18"), shifts)
    shifts = corruptions(pool, ("impulse", "fog", "rotation", "motion", "jpeg"), (4,))
    yield task("resnet50", resnet("resnet50"), shifts)
    large = load(data, 224)
    shifts = corruptions(large[500:], ("impulse", "motion"), (5,))
    yield Task("imagenet", "vit", VIT, large[:200], shifts, WINDOW // 2, both_mixes=False)
