"""A loaded zoo model, ready to be measured from any thread, whichever backend runs it."""

import hashlib
import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import structlog
import torch
from numpy.typing import NDArray
from torch import nn

from monitor.config.manifest import ModelEntry
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.domain.errors import BadRecord, Cause, ModelError
from monitor.domain.moments import Floats, Layout, Measurement, Moments
from monitor.domain.records import Batch
from monitor.models.backends.base import Aligner, SamplesMixed
from monitor.models.backends.opening import open_backend
from monitor.models.fault_attribution import FaultAttribution
from monitor.models.inputs.channel import ChannelAxis
from monitor.models.inputs.feed import Feed
from monitor.models.inputs.feeder import Feeder
from monitor.models.inputs.text import by_length
from monitor.models.layers import NOTHING_TO_SCORE, given_weights
from monitor.models.moments.readings import Standardiser
from monitor.models.moments.slicing import concatenate, select_layers
from monitor.models.outputs.finding import unsqueezed
from monitor.models.outputs.objects import detection_values, read_boxes, read_detections
from monitor.models.outputs.reading import Outputs, read_outputs
from monitor.models.realign import sweep
from monitor.models.state_keys import listed

Rows = TypeVar("Rows", Measurement, Floats)

log = structlog.get_logger()


class LoadedModel:
    def __init__(
        self,
        name: str,
        entry: ModelEntry,
        folder: Path,
        drift: DriftSettings,
        compute: ComputeSettings,
    ) -> None:
        """`folder` holds the manifest's code. Raises `ModelError`."""
        self.name = name
        self.entry = entry
        self.backend = backend = open_backend(name, entry, folder, drift, compute)
        self.version = backend.version
        self.fingerprint = _fingerprint(self.version, entry, drift, compute)
        self._truncates = drift.rank_ratio < 1
        self._wants_outputs = compute.outputs and entry.outputs != "none"
        self._feeder = Feeder(name, entry, backend.signature, folder, compute.device)
        self._channel = ChannelAxis(backend.signature.channels, backend.run)
        self._weights = self._weigh(drift)
        self._faults = FaultAttribution(name)
        self._lock = threading.Lock()
        self._units: Standardiser | None = None
        if all(layer.channels for layer in backend.layers):
            self._standardiser({})
        self._keeps_samples_apart: bool | None = None
        if untrained := [layer.name for layer in backend.layers if layer.untrained]:
            log.warning(
                f"model {name}: the running statistics of BatchNorm {listed(untrained)} were never"
                " updated (mean 0, variance 1), so drift there is no distance from the training"
                " data. Save the buffers with the weights, or calibrate and watch p_value"
            )

    @property
    def module(self) -> nn.Module | None:
        return self.backend.module

    @property
    def layout(self) -> Layout | None:
        """The scored layers. None until the first pass, if only inputs can tell their channels."""
        return self._units.layout if self._units else None

    @property
    def frozen(self) -> bool:
        """Whether the running statistics describe some earlier data, not what it was trained on."""
        return self.entry.frozen or any(layer.frozen for layer in self.backend.layers)

    @property
    def input_shape(self) -> tuple[int, ...] | None:
        """The shape of a sample as the network takes it, if the manifest or the graph tells."""
        return self.entry.input_shape or self._feeder.image_shape() or self.backend.signature.shape

    def batch_size(self, batch: Batch) -> int:
        try:
            return self._feeder.batch_size(batch)
        except BadRecord:
            return 1  # `measure` is where it is refused

    def measure(self, batches: Sequence[Batch]) -> Measurement:
        order, groups = by_length(batches)
        feeds = (feed for group in groups for feed in self._feeder.passes(group))
        parts = [part for feed in feeds for part in self._faults.run(self._measure, feed)]
        if not parts:
            raise BadRecord(Cause.EMPTY, "there are no samples")
        return concatenate(parts)[np.argsort(order)] if order else concatenate(parts)

    def feeds(self, batches: Sequence[Batch]) -> list[Feed]:
        """The samples, preprocessed and cut into passes."""
        return list(self._feeder.passes(batches))

    def first_inputs(
        self, batches: Sequence[Batch]
    ) -> Iterator[tuple[NDArray[Any], NDArray[Any] | None]]:
        return self._feeder.first_inputs(batches)

    def placed(self, feed: Feed) -> Feed:
        """With its channel where the backend takes it."""
        return self._channel.placed(feed)

    def forward(self, feed: Feed) -> object:
        """The network's own output, without measuring."""
        return self.backend.run(self._channel.placed(feed))

    def adopt(self, probed: Moments) -> Moments:
        if self._truncates:
            detail = (
                "a probe's moments are not truncated; set drift.rank_ratio to 1 for this stream"
            )
            raise BadRecord(Cause.WRONG_SHAPE, detail)
        widths = _widths(probed)
        if lacking := [layer.name for layer in self.backend.layers if layer.name not in widths]:
            detail = f"the probe does not measure {lacking[0]}; give it the stream's drift.layers"
            raise BadRecord(Cause.WRONG_SHAPE, detail)
        return select_layers(probed, self._standardiser(widths).layout)

    def read_scores(self, scores: Floats) -> tuple[Floats | None, Mapping[str, Floats]]:
        if not self._wants_outputs or self.entry.outputs == "detections":
            return None, {}
        try:
            outputs = read_outputs(torch.tensor(scores), self.entry.outputs, self.name, len(scores))
        except ModelError as error:  # a record must not be able to stop the stream
            raise BadRecord(Cause.WRONG_TYPE, str(error)) from None
        return outputs.log_probs, outputs.values

    def realign(self, batches: Sequence[Batch], expected: Moments) -> Floats:
        return self._align(batches, expected, lambda: None)[0]

    def moves(
        self, batches: Sequence[Batch], expected: Moments, pulse: Callable[[], None]
    ) -> dict[str, tuple[Floats, Floats]]:
        """The scale and shift that `realign` gives each layer's input. `pulse` precedes a pass."""
        return self._align(batches, expected, pulse)[1].moves()

    def _align(
        self, batches: Sequence[Batch], expected: Moments, pulse: Callable[[], None]
    ) -> tuple[Floats, Aligner]:
        units = self._standardiser(_widths(expected))
        aligner = self.backend.aligner(units.raw(select_layers(expected, units.layout)))

        def classify(feed: Feed, learn: bool) -> Floats:
            output = aligner.run(self._channel.placed(feed), learn)
            if (log_probs := self._read(output, len(feed)).log_probs) is None:
                raise ModelError(f"model {self.name} is not a classifier, so it has no class mix")
            return log_probs

        def run(feed: Feed, learn: bool) -> Floats:
            pulse()
            return _paired_if_refused(partial(classify, learn=learn), feed)

        return sweep(self._feeder, batches, run), aligner

    def _measure(self, feed: Feed) -> list[Measurement]:
        feed = self._channel.placed(feed)
        if len(feed) > 1 and self._keeps_samples_apart is not False:
            with suppress(SamplesMixed):
                if self._keeps_samples_apart is None:
                    # A first axis of tokens or regions may match the batch's by chance.
                    repeated = feed[[0] * (3 if len(feed) == 2 else 2)]
                    self.backend.measure(repeated, self._wants_outputs)
                together = self._measure_pass(feed)
                self._keeps_samples_apart = True
                return [together]
        singles = (feed[row : row + 1] for row in range(len(feed)))
        parts = [_paired_if_refused(self._measure_pass, single) for single in singles]
        if len(feed) > 1:  # only now, or a bad record could slow the model for good
            self._keeps_samples_apart = False
        return parts

    def _measure_pass(self, feed: Feed) -> Measurement:
        readings, output = self.backend.measure(feed, self._wants_outputs)
        if not readings:
            raise ModelError(f"model {self.name}: no scored layer ran. {NOTHING_TO_SCORE}")
        widths = {reading.layer: reading.mean.shape[1] for reading in readings}
        measurement = self._standardiser(widths).measurement(readings, len(feed))
        if not self._wants_outputs:
            return measurement
        outputs = self._read(output, len(feed))
        return replace(measurement, log_probs=outputs.log_probs, values=outputs.values)

    def _read(self, raw: object, samples: int) -> Outputs:
        raw = unsqueezed(raw, samples)
        entry, kind = self.entry, self.entry.outputs
        if kind in ("logits", "detections"):
            found = read_detections(raw, samples, self.backend.signature.classes)
            if kind == "detections":
                found = found or read_boxes(raw, samples)
            if found:
                return Outputs(values=detection_values(found, entry.min_score, entry.class_count))
        return read_outputs(raw, kind, self.name, samples, entry.min_score)

    def _standardiser(self, widths: Mapping[str, int]) -> Standardiser:
        with self._lock:
            self._units = self._units or Standardiser(self.backend.layers, self._weights, widths)
            return self._units

    def _weigh(self, drift: DriftSettings) -> dict[str, float]:
        if isinstance(drift.weights, dict):
            return given_weights(self.name, self.backend.layers, drift.weights)
        if (shape := self.input_shape) is None:
            raise ModelError("drift.weights from gradients needs input_shape in its manifest entry")
        return self.backend.gradient_weights(shape, drift.weights == "relative_gradient")


def _widths(moments: Moments) -> dict[str, int]:
    return {layer.name: layer.channels for layer in moments.layout.layers}


def _paired_if_refused(run: Callable[[Feed], Rows], feed: Feed) -> Rows:
    """A network that calls `squeeze()` loses the first axis of a lone sample."""
    try:
        return run(feed)
    except BadRecord:
        if len(feed) == 1:
            with suppress(BadRecord, SamplesMixed):
                return run(feed[[0, 0]])[:1]
        raise


def _fingerprint(
    version: str, entry: ModelEntry, drift: DriftSettings, compute: ComputeSettings
) -> str:
    """Defaults are left out, so that a setting added in a later release keeps baselines valid."""
    parts = [
        version,
        entry.model_dump(
            mode="json",
            include={"preprocess", "adapter", "layout", "outputs", "min_score"},
            exclude_defaults=True,
        ),
        drift.model_dump(mode="json", exclude_defaults=True),
        compute.model_dump(mode="json", include={"precision", "outputs"}, exclude_defaults=True),
    ]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
