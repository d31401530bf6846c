"""A loaded zoo model, ready to be measured from any thread."""

import hashlib
import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from torch import Tensor, nn

from monitor.config.drift import ComputeSettings, DriftSettings
from monitor.config.manifest import ModelEntry
from monitor.domain.errors import BadRecord, Cause, ModelError
from monitor.domain.moments import Floats, Layout, Measurement, Moments
from monitor.domain.records import Batch
from monitor.models.factories import resolve
from monitor.models.feeder import Feeder
from monitor.models.layers import NOTHING_TO_SCORE, find_taps
from monitor.models.outputs import Outputs, read_outputs
from monitor.models.readings import Standardiser
from monitor.models.realign import Realigner
from monitor.models.recorder import Done, Recorder, SamplesMixed
from monitor.models.runner import Restart, Runner
from monitor.models.version import version_of
from monitor.models.weighting import given_weights, gradient_weights

REALIGN_VALUES = 5_000_000
"""Input values realigned together: 33 images of 224 × 224, or 1,600 of 32 × 32."""

_KNOWN_SHAPES = 256

T = TypeVar("T")


class LoadedModel:
    def __init__(
        self,
        name: str,
        entry: ModelEntry,
        module: nn.Module,
        folder: Path,
        drift: DriftSettings,
        compute: ComputeSettings,
    ) -> None:
        """Takes `module` over. `folder` holds the manifest's code. Raises `ModelError`."""
        self.name = name
        self.entry = entry
        self.module = module
        self.version = version_of(module)
        self.fingerprint = _fingerprint(self.version, entry, drift, compute)
        self._rank_ratio = drift.rank_ratio
        self._wants_outputs = compute.outputs and entry.outputs != "none"
        self._taps = find_taps(module, drift.layers)
        self._feeder = Feeder(name, entry, module, folder)
        adapter = resolve(entry.adapter, folder) if entry.adapter else None
        self._runner = Runner(name, module, self._taps, adapter, compute)
        self._weights = self._weigh(drift)
        self._lock = threading.Lock()
        self._units: Standardiser | None = None
        if all(tap.channels for tap in self._taps):
            self._standardiser({})
        self._one_at_a_time = False
        self._last_calls: dict[tuple[int, ...], int] = {}

    @property
    def layout(self) -> Layout | None:
        """The scored layers. None until the first pass, if only inputs can tell their channels."""
        return self._units.layout if self._units else None

    @property
    def frozen(self) -> bool:
        """Whether the running statistics describe some earlier data, not what it was trained on."""
        return self.entry.frozen or any(tap.frozen for tap in self._taps)

    @property
    def input_shape(self) -> tuple[int, ...] | None:
        """The shape of a sample as the network takes it, if the manifest entry tells."""
        return self.entry.input_shape or self._feeder.image_shape()

    def batch_size(self, batch: Batch) -> int:
        try:
            return self._feeder.batch_size(batch)
        except BadRecord:
            return 1  # `measure` is where it is refused

    def measure(self, batches: Sequence[Batch]) -> Measurement:
        parts = [part for x in self._feeder.passes(batches) for part in self._measure(x)]
        if not parts:
            raise BadRecord(Cause.EMPTY, "there are no samples")
        return _concatenate(parts)

    def forward(self, batches: Sequence[Batch]) -> list[tuple[int, object]]:
        """Preprocess and run without measuring. Returns the samples and raw output of each pass."""
        return [(len(x), _again(self._runner.run, x)) for x in self._feeder.passes(batches)]

    def adopt(self, probed: Moments) -> Moments:
        if self._rank_ratio < 1:
            detail = (
                "a probe's moments are not truncated; set drift.rank_ratio to 1 for this stream"
            )
            raise BadRecord(Cause.WRONG_SHAPE, detail)
        theirs = {layer.name: layer for layer in probed.layout.layers}
        if lacking := [tap.name for tap in self._taps if tap.name not in theirs]:
            detail = f"the probe does not measure {lacking[0]}; give it the stream's drift.layers"
            raise BadRecord(Cause.WRONG_SHAPE, detail)
        layout = self._standardiser({name: each.channels for name, each in theirs.items()}).layout
        return _select(probed, layout)

    def realign(self, batches: Sequence[Batch], expected: Moments) -> Floats:
        units = self._standardiser({each.name: each.channels for each in expected.layout.layers})
        realigner = Realigner(units, _select(expected, units.layout), self._rank_ratio)
        order, batches = self._interleave(batches)

        def run(x: Tensor) -> Floats:
            before = dict(realigner.sums)
            try:
                raw = self._runner.run(x, realigner)
            except Restart:
                realigner.sums = before
                raise
            log_probs = self._read(raw, len(x)).log_probs
            if log_probs is None:
                raise ModelError(f"model {self.name} is not a classifier, so it has no class mix")
            return log_probs

        parts = [_again(run, x) for x in self._feeder.passes(batches, REALIGN_VALUES)]
        return np.concatenate(parts)[np.argsort(order)]

    def _interleave(self, batches: Sequence[Batch]) -> tuple[list[int], Sequence[Batch]]:
        """Reorder a window too large for one pass, so that each pass is a fair sample of it."""
        samples = sum(map(len, batches))
        if not samples:
            raise BadRecord(Cause.EMPTY, "there are no samples")
        first = next(batch for batch in batches if len(batch))
        if samples <= self._feeder.batch_size(first, REALIGN_VALUES):
            return list(range(samples)), batches
        singles = [batch[row : row + 1] for batch in batches for row in range(len(batch))]
        order = np.random.default_rng(0).permutation(samples).tolist()
        return order, [singles[row] for row in order]

    def _measure(self, x: Tensor) -> Iterator[Measurement]:
        if not self._one_at_a_time:
            try:
                yield _again(self._measure_pass, x)
            except SamplesMixed:
                pass
            else:
                return
        yield from (_again(self._measure_pass, sample) for sample in x.split(1))
        self._one_at_a_time = True

    def _measure_pass(self, x: Tensor) -> Measurement:
        shape = tuple(x.shape[1:])
        recorder = Recorder(len(x), self._rank_ratio, self._last_calls.get(shape))
        try:
            raw = self._runner.run(x, recorder)
        except Done:
            raw = None
        if not recorder.readings:
            raise ModelError(f"model {self.name}: no scored layer ran. {NOTHING_TO_SCORE}")
        widths = {reading.layer: reading.mean.shape[1] for reading in recorder.readings}
        measurement = self._standardiser(widths).measurement(recorder.readings, len(x))
        if self._wants_outputs:
            outputs = self._read(raw, len(x))
            return replace(measurement, log_probs=outputs.log_probs, values=outputs.values)
        # Later passes may stop early only if this shape is accepted and the route looks fixed.
        each_ran_once = len(recorder.readings) == len(widths) == len(self._taps)
        if each_ran_once and not self._one_at_a_time and len(self._last_calls) < _KNOWN_SHAPES:
            self._last_calls[shape] = len(widths)
        return measurement

    def _read(self, raw: object, samples: int) -> Outputs:
        return read_outputs(raw, self.entry.outputs, self.name, samples)

    def _standardiser(self, widths: Mapping[str, int]) -> Standardiser:
        with self._lock:
            self._units = self._units or Standardiser(self._taps, self._weights, widths)
            return self._units

    def _weigh(self, drift: DriftSettings) -> dict[str, float]:
        if isinstance(drift.weights, dict):
            return given_weights(self.name, self._taps, drift.weights)
        relative = drift.weights == "relative_gradient"
        return gradient_weights(self._runner, self._taps, self.input_shape, relative)


def _again(run: Callable[[Tensor], T], x: Tensor) -> T:
    try:
        return run(x)
    except Restart:
        return run(x)


def _select(moments: Moments, layout: Layout) -> Moments:
    """The part of `moments` that lies in the layers of `layout`. Raises `BadRecord`."""
    if moments.layout == layout:
        return moments
    found = {
        (layer.name, layer.channels, layer.anchored): index
        for index, layer in enumerate(moments.layout.layers)
    }
    indices = []
    for layer in layout.layers:
        if (index := found.get((layer.name, layer.channels, layer.anchored))) is None:
            detail = f"the moments have no layer {layer.name} of {layer.channels} channels"
            raise BadRecord(Cause.WRONG_SHAPE, detail)
        indices.append(index)
    offsets = np.repeat(moments.layout.starts[indices] - layout.starts, layout.widths)
    columns = offsets + np.arange(len(offsets))
    return Moments(layout, moments.count[indices], moments.mean[columns], moments.var[columns])


def _concatenate(parts: Sequence[Measurement]) -> Measurement:
    if len(parts) == 1:
        return parts[0]
    log_probs = [part.log_probs for part in parts if part.log_probs is not None]
    alike = len(log_probs) == len(parts) and len({each.shape[1] for each in log_probs}) == 1
    shared = [name for name in parts[0].values if all(name in part.values for part in parts)]
    return Measurement(
        parts[0].layout,
        np.concatenate([part.count for part in parts]),
        np.concatenate([part.mean for part in parts]),
        np.concatenate([part.var for part in parts]),
        np.concatenate(log_probs) if alike else None,
        {name: np.concatenate([part.values[name] for part in parts]) for name in shared},
    )


def _fingerprint(
    version: str, entry: ModelEntry, drift: DriftSettings, compute: ComputeSettings
) -> str:
    """Defaults are left out, so that a setting added in a later release keeps baselines valid."""
    parts = [
        version,
        entry.model_dump(
            mode="json",
            include={"preprocess", "adapter", "layout", "outputs"},
            exclude_defaults=True,
        ),
        drift.model_dump(mode="json", exclude_defaults=True),
        compute.model_dump(mode="json", include={"precision", "outputs"}, exclude_defaults=True),
    ]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
