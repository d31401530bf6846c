"""What monitoring costs, as ratios between contenders that take turns within one run.

    python -m benchmarks.speed [--peer-python PYTHON] [--only GROUP...]

To add rows, write a function from a `Rig` to `Row`s and list it in `GROUPS`.
"""

import argparse
import copy
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from subprocess import PIPE

import numpy as np
import timm
import torch
from torch import nn

from benchmarks.pipeline import Pipeline
from monitor.config.manifest import Manifest
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.domain.records import Batch, Probed
from monitor.domain.signals import Metric
from monitor.drift.scores import score
from monitor.models.model import LoadedModel
from monitor.models.moments.truncation import truncated_moments
from monitor.models.threads import set_threads
from monitor.models.zoo import Zoo
from monitor.probe import attach
from monitor.records.probe_record import decode_probed, encode_probed
from tests.support.kafka import Kafka
from tests.support.postgres import Postgres
from tests.support.records import npy

MODELS = {"ResNet-18": "resnet18.a1_in1k", "ResNet-50": "resnet50.a1_in1k"}
BATCH = 16
TRUNCATED_BATCH = 2
RANK_RATIO = 0.5
BACKLOG = 8  # records of one batch
PROBED_SAMPLES = 256  # in a record, which is the probe's default
PROBED_BACKLOG = 1500

Contender = Callable[[], float]
"""Does its work once, and returns the seconds that it took."""


@dataclass(frozen=True)
class Row:
    title: str
    value: float
    form: str = "{:.2f}×"

    def __str__(self) -> str:
        return self.form.format(self.value)


class Rig:
    """One pretrained network, its inputs, and the means to time contenders against each other."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        self.name = name
        self.options = options
        self.args = {"model_name": f"hf-hub:timm/{name}", "pretrained": True}
        # Noise at two scales, since a truncation's cost depends on the spectrum.
        generator = torch.Generator().manual_seed(0)
        coarse = torch.randn(BATCH, 3, 14, 14, generator=generator)
        fine = torch.randn(BATCH, 3, 224, 224, generator=generator)
        self.images = nn.functional.interpolate(coarse, size=224, mode="bicubic") + 0.2 * fine

    @cached_property
    def network(self) -> nn.Module:
        """As timm builds it: contiguous and float32."""
        return timm.create_model(**self.args).eval()

    def served(self, layout: torch.memory_format) -> nn.Module:
        return copy.deepcopy(self.network).to(memory_format=layout)

    def model(self, rank_ratio: float = 1.0, **compute: object) -> LoadedModel:
        manifest = Manifest(models={"net": {"factory": "timm:create_model", "args": self.args}})
        drift = DriftSettings(rank_ratio=rank_ratio)
        return Zoo(manifest, drift, ComputeSettings(**compute)).load("net")

    def timed(self, work: Callable[[], object]) -> Contender:
        clock = getattr(time, self.options.clock)

        def contender() -> float:
            with torch.inference_mode():
                start = clock()
                work()
                return clock() - start

        return contender

    def race(self, baseline: Contender, *others: Contender, rounds: int = 0) -> list[float]:
        """The median, over rounds, of each other contender's time divided by the baseline's.

        One round warms up. The order is reversed every round, so that no one always goes first.
        """
        contenders = list(enumerate([baseline, *others]))
        ratios = []
        for _ in range(1 + (rounds or self.options.rounds)):
            seconds = {index: contender() for index, contender in contenders}
            ratios.append([seconds[1 + index] / seconds[0] for index in range(len(others))])
            contenders.reverse()
        return [statistics.median(column[1:]) for column in zip(*ratios, strict=True)]


def drift_of(model: LoadedModel, images: torch.Tensor) -> list[float]:
    """All that a worker does between a decoded record and its layers' scores."""
    moments = model.measure([Batch(images.numpy())]).tally().moments
    return list(score(moments, Metric.WASSERSTEIN).layers.values())


def scoring(rig: Rig) -> Iterator[Row]:
    def scorer(**compute: object) -> Contender:
        model = rig.model(**compute)
        return rig.timed(lambda: drift_of(model, rig.images))

    entries = [("Scoring in float32, against a plain eager forward pass", scorer())]
    if torch.ops.mkldnn._is_mkldnn_bf16_supported():
        entries.append(("Scoring in bfloat16", scorer(precision="bfloat16")))
    ratios = rig.race(rig.timed(lambda: rig.network(rig.images)), *(run for _, run in entries))
    for (title, _), ratio in zip(entries, ratios, strict=True):
        yield Row(title, ratio)


def peer(rig: Rig) -> Iterator[Row]:
    """Alibi Detect needs an older torch, so it races a forward pass in its own environment."""
    if not rig.options.peer_python:
        return
    script = Path(__file__).with_name("speed_peer.py")
    # -P keeps the script's folder off the path, where it would shadow the peer's imports.
    command = [rig.options.peer_python, "-P", script, rig.name, str(BATCH), rig.options.clock]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as process:

        def ask(work: str) -> float:
            print(work, file=process.stdin, flush=True)
            return float(process.stdout.readline() or sys.exit("the peer stopped; see above"))

        (ratio,) = rig.race(lambda: ask("forward"), lambda: ask("detect"))
    yield Row("Alibi Detect's MMD on embeddings, against a plain eager forward pass", ratio)


def truncation(rig: Rig) -> Iterator[Row]:
    images, model = rig.images[:TRUNCATED_BATCH], rig.model(RANK_RATIO)
    network = rig.served(torch.channels_last)
    inputs = layer_inputs(network, images).values()
    (alone,) = rig.race(
        rig.timed(lambda: [truncated_moments(x, RANK_RATIO) for x in inputs]),
        rig.timed(lambda: [moments_by_svd(x) for x in inputs]),
    )
    yield Row("Truncation's speed, against `torch.linalg.svd` in float32", alone)
    (whole,) = rig.race(
        rig.timed(lambda: drift_of(model, images)),
        rig.timed(lambda: drift_by_svd(network, images)),
        rounds=3,
    )
    yield Row("The same, with the forward pass on both sides", whole)
    exact = np.array(drift_by_svd(network.double(), images.double()))
    error = np.abs(drift_of(model, images) / exact - 1).max()
    yield Row("Truncation's worst layer, against float64", error, form="{:.0e}")


@torch.no_grad()
def layer_inputs(network: nn.Module, images: torch.Tensor) -> dict[nn.Module, torch.Tensor]:
    inputs = {}
    handles = [
        layer.register_forward_pre_hook(lambda layer, args: inputs.update({layer: args[0]}))
        for layer in network.modules()
        if isinstance(layer, nn.BatchNorm2d)
    ]
    network(images)
    for handle in handles:
        handle.remove()
    return inputs


def moments_by_svd(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    left, values, right = torch.linalg.svd(x.flatten(2), full_matrices=False)
    rank = max(1, int(RANK_RATIO * values.shape[1]))
    kept = (left[..., :rank] * values[:, None, :rank]) @ right[:, :rank]
    mean = kept.mean(dim=(0, 2))
    return mean, (kept - mean[:, None]).square().mean(dim=(0, 2))


def drift_by_svd(network: nn.Module, images: torch.Tensor) -> list[float]:
    scores = []
    for layer, x in layer_inputs(network, images).items():
        mean, var = moments_by_svd(x)
        sigma = (layer.running_var + layer.eps).sqrt()
        m, s = (mean - layer.running_mean) / sigma, (var + layer.eps).sqrt() / sigma
        scores.append(float((m**2 + (s - 1) ** 2).mean()))
    return scores


@contextmanager
def pipeline_of(rig: Rig) -> Iterator[Pipeline]:
    with Kafka(cheap=False) as kafka, Postgres(durable=True) as postgres:
        yield Pipeline(kafka, postgres, rig.args, rig.options.clock == "process_time")


def probe_record(rig: Rig) -> bytes:
    """Pooled moments alone, so that a record is a window. `benchmarks.probe` times the rest."""
    served, records = rig.served(torch.channels_last), []
    attached = attach(served, lambda record, _: records.append(record), max_age=600)
    with attached, torch.no_grad():
        for _ in range(PROBED_SAMPLES // BATCH):
            served(rig.images)
        attached.flush()
    first, *rest = (decode_probed(record).probed.tally for record in records)
    return encode_probed(Probed(attached.version, sum(rest, first)))


def daemon(rig: Rig) -> Iterator[Row]:
    model = rig.model()
    alone, costs = rig.timed(lambda: [drift_of(model, rig.images) for _ in range(2 * BACKLOG)]), []

    def scoring_alone() -> float:
        costs.append(alone() / (2 * BACKLOG * BATCH))
        return costs[-1]

    with pipeline_of(rig) as pipeline:
        inputs = pipeline.backlog(npy(rig.images.numpy()), 2 * BACKLOG)
        moments = pipeline.backlog(probe_record(rig), PROBED_BACKLOG)
        scoring, adopting = rig.race(
            scoring_alone,
            lambda: pipeline.seconds_a_sample(inputs, 2 * BACKLOG * BATCH),
            lambda: pipeline.seconds_a_sample(moments, PROBED_BACKLOG * PROBED_SAMPLES),
            rounds=5,
        )
    rate = 1 / scoring
    yield Row("Kafka to database, against scoring alone", rate, form="{:.0%}")
    title = "Samples a second fed by probes, against scoring the inputs"
    yield Row(title, 1 / adopting, form="{:,.0f}×")
    speed = 1 / statistics.median(costs[1:])
    yield Row("A replica's samples a second, from inputs", speed / scoring, form="{:,.0f}")
    records_a_second = speed / adopting / PROBED_SAMPLES
    yield Row("A replica's probe records a second", records_a_second, form="{:,.0f}")


def memory(rig: Rig) -> Iterator[Row]:
    samples, record = BACKLOG * BATCH, npy(rig.images.numpy())
    with pipeline_of(rig) as pipeline:
        short, long = (pipeline.backlog(record, times * BACKLOG) for times in (1, 10))
        base = pipeline.peak_memory(short, samples, window=64)
        longer = pipeline.peak_memory(long, 10 * samples, window=64)
        wider = pipeline.peak_memory(long, 10 * samples, window=640)
    yield Row("Peak memory with ten times the backlog", longer / base)
    yield Row("Peak memory with ten times the window", wider / longer)


GROUPS: dict[str, Callable[[Rig], Iterator[Row]]] = {
    "scoring": scoring,
    "peer": peer,
    "truncation": truncation,
    "daemon": daemon,
    "memory": memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--peer-python", help="a Python with alibi-detect, torch and timm")
    parser.add_argument(
        "--clock",
        choices=["perf_counter", "process_time"],
        default="perf_counter",
        help="on a busy machine, take process_time and set OMP_NUM_THREADS=1",
    )
    options = parser.parse_args()
    set_threads(None)  # as every command does

    table: dict[str, list[Row]] = {}
    for title in options.models:
        rig = Rig(MODELS[title], options)
        for row in (row for group in options.only for row in GROUPS[group](rig)):
            print(f"{title}: {row.title}: {row}", file=sys.stderr)
            table.setdefault(row.title, []).append(row)

    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {options.clock}\n")
    print("| |", " | ".join(options.models), "|")
    print("|---" * (1 + len(options.models)) + "|")
    for title, rows in table.items():
        print("|", " | ".join([title, *map(str, rows)]), "|")


if __name__ == "__main__":
    main()
