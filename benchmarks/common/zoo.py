"""The benchmarks' zoo, trained on first use and then cached.

python -m benchmarks.common.zoo IMAGE_FOLDER
"""

import argparse
import time
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import yaml
from torch import nn

from benchmarks.common import images, networks, training
from benchmarks.common.corruptions import corrupt
from benchmarks.common.images import Splits


@dataclass(frozen=True)
class Recipe:
    architecture: str
    epochs: int
    parent: str | None = None  # the model that it is fine-tuned from
    kinds: tuple[str, ...] = ()  # the corruptions that it trains on
    strengths: tuple[int, ...] = (2, 3, 4)
    classes: tuple[int, ...] | None = None  # the only classes that it sees
    samples: int | None = None


def _specialist(architecture: str, kind: str) -> Recipe:
    return Recipe(architecture, epochs=2, parent=architecture, kinds=(kind,))


CLEAN = tuple(networks.ARCHITECTURES)
SPECIALISTS = {
    "noise": _specialist("vgg", "noise"),
    "blur": _specialist("resnet", "blur"),
    "contrast": _specialist("mobilenet", "contrast"),
    "tint": _specialist("resnet", "tint"),
    "impulse": _specialist("resnet", "impulse"),
    "fog": _specialist("vgg", "fog"),
    "dark": _specialist("mobilenet", "dark"),
    "rotation": _specialist("vgg", "rotation"),
}
RECIPES = {
    **{name: Recipe(name, epochs=10) for name in CLEAN},
    **SPECIALISTS,
    "generalist": Recipe("resnet", 4, "resnet", tuple(SPECIALISTS), strengths=(0, 1, 2, 3, 4)),
    "undertrained": Recipe("mobilenet", epochs=1, samples=4_000),
}


def weights_path(data: Splits, name: str) -> Path:
    return data.cache / "zoo" / f"{name}.safetensors"


def network(data: Splits, name: str, recipe: Recipe | None = None) -> nn.Module:
    """A trained model in eval mode. A name that is not in `RECIPES` needs its own recipe.

    A clean model also leaves a checkpoint after each epoch, named like `vgg-epoch3`.
    """
    recipe = recipe or RECIPES[name]
    if not weights_path(data, name).exists():
        _train(data, name, recipe)
    return _load(data, name, recipe.architecture)


def reference(data: Splits, recipe: Recipe, size: int | None = None) -> images.Images:
    """Unseen images of the kind that a model was trained on."""
    held_out = _in_scope(data.reference, recipe)[:size]
    rng = np.random.default_rng(1)
    return images.Images(_augment(recipe, held_out.inputs, rng), held_out.labels)


def entry(data: Splits, name: str, recipe: Recipe | None = None) -> dict[str, object]:
    """A model's entry in a manifest."""
    recipe = recipe or RECIPES[name]
    accuracy = training.accuracy(network(data, name, recipe), reference(data, recipe, 1_000))
    return {
        "factory": f"benchmarks.common.networks:{recipe.architecture}",
        "args": {"classes": data.train.classes},
        "weights": str(weights_path(data, name)),
        "accuracy": round(accuracy, 3),
        "preprocess": {key: list(values) for key, values in training.PREPROCESS.items()},
    }


def manifest(data: Splits, names: Iterable[str] = RECIPES, file: str = "zoo.yaml") -> Path:
    """Train whichever of these models are missing, and write their manifest."""
    path = data.cache / "zoo" / file
    models = {name: entry(data, name) for name in names}
    path.write_text(yaml.safe_dump({"models": models}, sort_keys=False))
    return path


def _load(data: Splits, name: str, architecture: str) -> nn.Module:
    model = networks.ARCHITECTURES[architecture](data.train.classes)
    model.load_state_dict(safetensors.torch.load_file(weights_path(data, name)))
    return model.to(memory_format=torch.channels_last).eval()


def _train(data: Splits, name: str, recipe: Recipe) -> None:
    seed = zlib.crc32(name.encode(), data.seed)
    torch.manual_seed(seed)
    if recipe.parent in RECIPES:
        model = network(data, recipe.parent)
    elif recipe.parent:
        model = _load(data, recipe.parent, recipe.architecture)
    else:
        model = networks.ARCHITECTURES[recipe.architecture](data.train.classes)

    def keep_checkpoint(epoch: int) -> None:
        _save(model, weights_path(data, f"{name}-epoch{epoch}"))

    training.train(
        model,
        _in_scope(data.train, recipe)[: recipe.samples],
        recipe.epochs,
        seed=seed,
        rate=0.004 if recipe.parent else 0.01,
        augment=lambda inputs, rng: _augment(recipe, inputs, rng),
        after_epoch=keep_checkpoint if name in CLEAN else None,
    )
    _save(model, weights_path(data, name))


def _in_scope(pool: images.Images, recipe: Recipe) -> images.Images:
    return pool.of_classes(recipe.classes) if recipe.classes else pool


def _augment(recipe: Recipe, inputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Corrupt a few images at a time, so that every batch mixes kinds and strengths."""
    if not recipe.kinds:
        return inputs
    parts = np.array_split(inputs, max(len(inputs) // 8, 1))
    return np.concatenate(
        [
            corrupt(part, rng.choice(recipe.kinds), rng.choice(recipe.strengths), rng)
            for part in parts
        ]
    )


def _save(model: nn.Module, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    state = {key: value.contiguous() for key, value in model.state_dict().items()}
    safetensors.torch.save_file(state, path.with_suffix(".part"))
    path.with_suffix(".part").replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the benchmarks' zoo.")
    parser.add_argument("images", type=Path, help="a folder holding train/ and test/")
    data = images.load(parser.parse_args().images)
    for name in RECIPES:
        started = time.process_time()
        accuracy = entry(data, name)["accuracy"]
        print(f"{name}: accuracy {accuracy}, {time.process_time() - started:.0f} s", flush=True)
    print(manifest(data))


if __name__ == "__main__":
    main()
