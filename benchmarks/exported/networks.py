"""A pretrained network in each form in which it can be watched."""

import warnings
from functools import cached_property
from pathlib import Path

import timm
import torch

from benchmarks.common.images import CACHE
from monitor.config.manifest import Manifest
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.models.zoo import Zoo

MODELS = {"ResNet-18": "resnet18.a1_in1k", "ResNet-50": "resnet50.a1_in1k"}
DEPTHS = (1, 2, 5)
FULL_SIDE = 224
SMALL_SIDE = 112  # of the images on which detection is measured


class Network:
    """Its forms are `eager`, `program`, and ONNX with BatchNorm `unfolded` or `folded`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.cache = CACHE / "exported"
        self._args = {"model_name": f"hf-hub:timm/{name}", "pretrained": True}

    def file(self, form: str, side: int = FULL_SIDE) -> Path:
        path = self.cache / f"{self.name}-{form}-{side}.{'pt2' if form == 'program' else 'onnx'}"
        if not path.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            export(self._module, form, side, unfinished := path.with_stem("unfinished"))
            unfinished.replace(path)
        return path

    def entry(self, form: str, side: int = FULL_SIDE) -> dict[str, object]:
        preprocess = {"resize": side, "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
        if form == "eager":
            return {"factory": "timm:create_model", "args": self._args, "preprocess": preprocess}
        return {"exported": str(self.file(form, side)), "preprocess": preprocess}

    def zoo(self, form: str, side: int = FULL_SIDE, depth: int | None = None) -> Zoo:
        """It holds one model, `net`, as a stream with `drift.first_layers: depth` loads it."""
        manifest = Manifest(models={"net": self.entry(form, side)})
        return Zoo(manifest, DriftSettings(first_layers=depth), ComputeSettings(outputs=not depth))

    @cached_property
    def _module(self) -> torch.nn.Module:
        return timm.create_model(**self._args).eval()


def export(module: torch.nn.Module, form: str, side: int, path: Path) -> None:
    example, shapes = (torch.zeros(2, 3, side, side),), [{0: torch.export.Dim("batch")}]
    program = torch.export.export(module, example, dynamic_shapes=shapes)
    if form == "program":
        torch.export.save(program, path)
        return
    with warnings.catch_warnings(action="ignore"):
        exported = torch.onnx.export(program, optimize=form == "folded", verbose=False)
    exported.save(path, external_data=False)
