"""A loaded zoo model, ready to be measured from any thread."""

import hashlib
import json
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn

from monitor.config.manifest import ModelEntry
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.domain.errors import BadRecord, Cause, ModelError
from monitor.domain.moments import Floats, Layout, Measurement, Moments
from monitor.domain.records import Batch
from monitor.models.backends.eager.layers import NOTHING_TO_SCORE, find_taps
from monitor.models.backends.eager.readings import Standardiser
from monitor.models.backends.eager.realign import Realigner
from monitor.models.backends.eager.recorder import Done, Recorder, SamplesMixed
from monitor.models.backends.eager.runner import Runner, restarting
from monitor.models.backends.eager.weighting import given_weights, gradient_weights
from monitor.models.factories import resolve
from monitor.models.fault_attribution import FaultAttribution
from monitor.models.inputs.feeder import Feeder
from monitor.models.outputs import Outputs, read_outputs
from monitor.models.slicing import concatenate, select_layers
from monitor.models.version import version_of

_KNOWN_SHAPES = 256

Rows = TypeVar("Rows", Measurement, Floats)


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
        self._faults = FaultAttribution(name)
        self._lock = threading.Lock()
        self._units: Standardiser | None = None
        if all(tap.channels for tap in self._taps):
            self._standardiser({})
        self._keeps_samples_apart: bool | None = None
        self._stoppable_shapes: set[tuple[int, ...]] = set()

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
        passes = self._feeder.passes(batches)
        parts = [part for x in passes for part in self._faults.run(self._measure, x)]
        if not parts:
            raise BadRecord(Cause.EMPTY, "there are no samples")
        return concatenate(parts)

    def forward(self, batches: Sequence[Batch]) -> list[tuple[int, object]]:
        """Preprocess and run without measuring. Returns the samples and raw output of each pass."""
        return [(len(x), restarting(self._runner.run, x)) for x in self._feeder.passes(batches)]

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
        return select_layers(probed, layout)

    def realign(self, batches: Sequence[Batch], expected: Moments) -> Floats:
        units = self._standardiser({each.name: each.channels for each in expected.layout.layers})
        realigner = Realigner(units, select_layers(expected, units.layout), self._rank_ratio)

        def run(x: Tensor) -> Floats:
            log_probs = self._read(self._runner.run(x, realigner), len(x)).log_probs
            if log_probs is None:
                raise ModelError(f"model {self.name} is not a classifier, so it has no class mix")
            return log_probs

        return realigner.sweep(self._feeder, batches, partial(_paired_if_refused, run))

    def _measure(self, x: Tensor) -> list[Measurement]:
        if len(x) > 1 and self._keeps_samples_apart is not False:
            with suppress(SamplesMixed):
                if self._keeps_samples_apart is None:
                    # A first axis of tokens or regions may match the batch's by chance.
                    other = x[[0] * (3 if len(x) == 2 else 2)]
                    restarting(partial(self._runner.run, observer=Recorder(len(other))), other)
                together = restarting(self._measure_pass, x)
                self._keeps_samples_apart = True
                return [together]
        measure = partial(restarting, self._measure_pass)
        parts = [_paired_if_refused(measure, sample) for sample in x.split(1)]
        if len(x) > 1:  # only now, or a bad record could slow the model for good
            self._keeps_samples_apart = False
        return parts

    def _measure_pass(self, x: Tensor) -> Measurement:
        shape = tuple(x.shape[1:])
        stop_after = len(self._taps) if shape in self._stoppable_shapes else None
        recorder = Recorder(len(x) if len(x) > 1 else None, self._rank_ratio, stop_after)
        try:
            raw = self._runner.run(x, recorder)
        except Done:
            raw = None
        if not recorder.readings:
            raise ModelError(f"model {self.name}: no scored layer ran. {NOTHING_TO_SCORE}")
        measurement = self._standardiser(recorder.widths).measurement(recorder.readings, len(x))
        if self._wants_outputs:
            outputs = self._read(raw, len(x))
            return replace(measurement, log_probs=outputs.log_probs, values=outputs.values)
        # Later passes may stop early only if this shape is accepted and the route looks fixed.
        each_ran_once = len(recorder.readings) == len(recorder.widths) == len(self._taps)
        if each_ran_once and len(self._stoppable_shapes) < _KNOWN_SHAPES:
            self._stoppable_shapes.add(shape)
        return measurement

    def _read(self, raw: object, samples: int) -> Outputs:
        if samples == 1 and isinstance(raw, Tensor) and raw.ndim < 2:  # squeezed
            raw = raw.reshape(1, -1)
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


def _paired_if_refused(run: Callable[[Tensor], Rows], x: Tensor) -> Rows:
    """A network that calls `squeeze()` loses the first axis of a lone sample."""
    try:
        return run(x)
    except BadRecord:
        if len(x) == 1:
            with suppress(BadRecord, SamplesMixed):
                return run(torch.cat([x, x]))[:1]
        raise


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
