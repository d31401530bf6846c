"""Scoring and the probe on a GPU: what they cost, and how far they lie from the processor.

    python -m benchmarks.cuda [--only eager probe onnx]

The networks have random weights, so nothing is downloaded.
"""

import argparse
import copy
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
from torch import nn

from benchmarks.alarms.rig import print_table
from benchmarks.exported.networks import export
from benchmarks.speed import Row, drift_of
from monitor.config.manifest import Manifest
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.models.backends.eager.runner import keep_float32_exact
from monitor.models.backends.onnx.instrument import instrument
from monitor.models.model import LoadedModel
from monitor.models.threads import set_threads
from monitor.models.zoo import Zoo
from monitor.probe import attach

MODELS = {"ResNet-18": "resnet18", "ResNet-50": "resnet50"}
BATCH = 64
RECORD = 256  # samples, which is the probe's default
SIDE = 224
COMPARED = 4  # images that the processor scores too

Work = Callable[[], object]


def resnet(name: str) -> nn.Module:
    """Seeded, and with the running statistics of noise, so that no layer's values blow up."""
    torch.manual_seed(0)
    network = timm.create_model(name, zero_init_last=False)
    torch.optim.swa_utils.update_bn([torch.randn(4, 3, 96, 96)], network)
    return network.eval()


class Rig:
    def __init__(self, name: str, folder: Path, options: argparse.Namespace) -> None:
        self.name, self.folder, self.rounds = name, folder, options.rounds
        self.device, self.network = options.device, resnet(name)
        self.images = 0.2 + 0.7 * torch.randn(options.batch, 3, SIDE, SIDE)

    def file(self, form: str) -> Path:
        path = self.folder / f"{self.name}-{form}.{'pt2' if form == 'program' else 'onnx'}"
        if not path.exists():
            export(self.network, form, SIDE, path)
        return path

    def model(self, form: str, depth: int | None = None, **compute: object) -> LoadedModel:
        entry = {"factory": "benchmarks.cuda:resnet", "args": {"name": self.name}}
        if form != "eager":
            entry = {"exported": self.file(form)}
        settings = ComputeSettings(**{"device": self.device, "outputs": not depth} | compute)
        drift = DriftSettings(first_layers=depth)
        return Zoo(Manifest(models={"net": entry}), drift, settings).load("net")

    def scoring(self, model: LoadedModel) -> Work:
        return lambda: drift_of(model, self.images)

    def error(self, form: str, model: LoadedModel) -> float:
        """The largest relative error of a layer's score, against the same form on the processor."""
        pair = model, self.model(form, device="cpu")
        seen, expected = (np.array(drift_of(each, self.images[:COMPARED])) for each in pair)
        return np.abs(seen / expected - 1).max()

    def race(self, baseline: Work, *others: Work) -> tuple[float, list[float]]:
        """The baseline's seconds, and the others' ratios to them: medians of interleaved rounds."""
        contenders, rounds = list(enumerate([baseline, *others])), []
        for _ in range(2 + self.rounds):
            seconds = {index: _seconds(work) for index, work in contenders}
            rounds.append(
                [seconds[0], *(seconds[1 + at] / seconds[0] for at in range(len(others)))]
            )
            contenders.reverse()
        first, *ratios = (statistics.median(column[2:]) for column in zip(*rounds, strict=True))
        return first, ratios


def _seconds(work: Work) -> float:
    """Each contender ends with its results on the host, and so waits for the GPU."""
    with torch.inference_mode():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start


def eager(rig: Rig) -> Iterator[Row]:
    plain = copy.deepcopy(rig.network).to(rig.device)
    models = {
        "eager": rig.model("eager"),
        "bfloat16": rig.model("eager", precision="bfloat16"),
        "`.pt2`": rig.model("program"),
        "`first_layers: 2`": rig.model("eager", 2),
    }
    seconds, ratios = rig.race(
        lambda: plain(rig.images.to(rig.device)).cpu(), *map(rig.scoring, models.values())
    )
    yield Row("A plain eager pass: samples a second", len(rig.images) / seconds, "{:,.0f}")
    for title, ratio in zip(models, ratios, strict=True):
        yield Row(f"Scoring against it: {title}", ratio)
    for title, form in (("eager", "eager"), ("bfloat16", "eager"), ("`.pt2`", "program")):
        yield Row(f"Worst layer's error: {title}", rig.error(form, models[title]), "{:.0e}")


def probe(rig: Rig) -> Iterator[Row]:
    for batch in (len(rig.images), len(rig.images) // 4, 1):
        for title, layers in (("every layer", ["*"]), ("two layers", ["bn1", "layer1.0.bn1"])):
            yield Row(
                f"Serving with the probe: {title}, batch {batch}", _probed(rig, batch, layers)
            )


def _probed(rig: Rig, batch: int, layers: list[str]) -> float:
    bare, probed = (copy.deepcopy(rig.network).to(rig.device) for _ in range(2))
    calls = [rig.images[:batch]] * min(RECORD // batch, len(rig.images) // 2)

    def serve(network: nn.Module) -> None:
        for x in calls:
            network(x.to(rig.device)).cpu()

    with attach(probed, lambda record, segment: None, layers=layers) as attached:
        _, (ratio,) = rig.race(lambda: serve(bare), lambda: (serve(probed), attached.flush()))
    if attached.dropped:
        sys.exit(f"the probe dropped samples: {attached.dropped}")
    return ratio


def onnx(rig: Rig) -> Iterator[Row]:
    original, model = rig.file("folded"), rig.model("folded")
    instrument(original, instrumented := original.with_stem("instrumented"), ["*"], None)
    providers = [("CUDAExecutionProvider", {"use_tf32": 0})] if rig.device != "cpu" else None

    def serving(path: Path) -> Work:
        session = onnxruntime.InferenceSession(path, providers=providers, enable_fallback=False)
        return lambda: session.run(None, {"x": rig.images.numpy()})

    seconds, ratios = rig.race(serving(original), rig.scoring(model), serving(instrumented))
    yield Row("Plain ONNX Runtime, folded: samples a second", len(rig.images) / seconds, "{:,.0f}")
    yield Row("Scoring against it: ONNX", ratios[0])
    yield Row("Serving the instrumented copy against it", ratios[1])
    yield Row("Worst layer's error: ONNX", rig.error("folded", model), "{:.0e}")


GROUPS = {"eager": eager, "probe": probe, "onnx": onnx}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--batch", type=int, default=BATCH)
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    set_threads(None)  # as every command does
    keep_float32_exact()

    table: dict[str, list[Row]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for title in options.models:
            rig = Rig(MODELS[title], Path(folder), options)
            for row in (row for group in options.only for row in GROUPS[group](rig)):
                print(f"{title}: {row.title}: {row}", file=sys.stderr)
                table.setdefault(row.title, []).append(row)
    print(f"torch {torch.__version__}, ONNX Runtime {onnxruntime.__version__}\n")
    print_table(["", *options.models], ([title, *rows] for title, rows in table.items()))


if __name__ == "__main__":
    main()
