"""The probe of an instrumented ONNX graph, which returns its own moments wherever it runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from monitor.domain.errors import BadRecord, Cause
from monitor.domain.moments import Floats, Integers, Layout, Measurement
from monitor.domain.records import MASKS, UNNAMED, Probed, SampleId
from monitor.models.backends.onnx.moments_output import (
    Description,
    MomentRows,
    is_moments,
    read_moment_rows,
)
from monitor.probe.context import current_segment, take_ids
from monitor.probe.counts import Loss
from monitor.probe.probe import BaseProbe, check_options
from monitor.probe.reporter import Reporter
from monitor.probe.reports import MAX_CLASSES, Inputs, Report, watched_part
from monitor.probe.share import InputShare
from monitor.probe.sinks import Destination, Sink

_Outputs = Sequence[tuple[str | None, NDArray[Any]]]  # each with its name, if the client tells it


class GraphProbe(BaseProbe):
    """Sends the moments that a model written by `drift-monitor instrument` returns.

    The arguments are those of `attach`. One probe may observe any number of models and versions.
    Raises `UsageError` here, and never afterwards.
    """

    def __init__(
        self,
        to: Destination,
        *,
        samples: int = 256,
        max_age: float = 10.0,
        input_share: float = 0.0,
        predictions: bool = True,
    ) -> None:
        check_options(samples, max_age, input_share)
        super().__init__(Reporter(Sink(to), samples, max_age))
        self._share = InputShare(input_share, self._reporter)
        self._predictions = predictions

    def observe(
        self, outputs: object, inputs: ArrayLike | Mapping[str, ArrayLike] | None = None
    ) -> None:
        """Report one call. Never raises, waits or keeps what it is given.

        `outputs` is ONNX Runtime's list, a Triton client's result, or arrays by name. `inputs` is
        what the model took, by name or its only array, and is needed for `input_share`.
        """
        counts, samples = self._reporter.counts, 0
        try:
            arrays = _arrays(outputs)
            moments = next((x for _, x in arrays if is_moments(x)), None)
            if moments is None:
                counts.drop(Loss.NO_MOMENTS, next((len(x) for _, x in arrays if x.ndim), 0))
                return
            ids = take_ids(samples := len(moments), counts)
            rows = read_moment_rows(moments.astype(np.float32))
            others = [(name, x) for name, x in arrays if x is not moments]
            scores = _scores(others, rows.description, samples) if self._predictions else None
            owed = None if inputs is None else self._share.rows_owed(samples)
            forwarded = _forwarded(inputs, rows.description, samples, owed) if owed else {}
            self._reporter.submit(_GraphCall(current_segment.get(), rows, scores, ids, forwarded))
        except Exception as error:
            counts.drop(Loss.ERROR, samples, error)


@dataclass(frozen=True)
class _GraphCall:
    segment: str
    rows: MomentRows
    scores: NDArray[Any] | None
    ids: Sequence[SampleId | None] | None
    inputs: Inputs

    @property
    def samples(self) -> int:
        return len(self.rows.counts)

    @property
    def nbytes(self) -> int:
        return 2 * self.rows.mean.nbytes + (0 if self.scores is None else self.scores.nbytes)

    def report(self) -> Report:
        measurement, version = _measurement(self.rows), self.rows.description.version
        tally, watched = measurement.tally(), watched_part(measurement)
        return Report(Probed(version, tally, watched, self.scores, self.ids), self.inputs)


def _arrays(outputs: Any) -> _Outputs:
    if hasattr(outputs, "as_numpy"):  # Triton's HTTP client answers in JSON, gRPC in protobuf
        response = outputs.get_response()
        if isinstance(response, Mapping):
            names = [each["name"] for each in response["outputs"]]
        else:
            names = [each.name for each in response.outputs]
        outputs = {name: outputs.as_numpy(name) for name in names}
    if hasattr(outputs, "shape"):
        outputs = [outputs]
    named = outputs.items() if isinstance(outputs, Mapping) else ((None, x) for x in outputs)
    # ONNX's sequences and maps come as lists, and may be ragged.
    return [(name, _on_host(x)) for name, x in named if hasattr(x, "shape")]


def _on_host(values: ArrayLike | Tensor) -> NDArray[Any]:
    """The follower's module takes torch tensors, which may lie on a GPU."""
    return values.numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)


def _scores(outputs: _Outputs, description: Description, samples: int) -> NDArray[Any] | None:
    if (wanted := description.scores) is None or wanted.width > MAX_CLASSES:
        return None
    found = [x for name, x in outputs if name == wanted.name]
    found = found or [x for name, x in outputs if not name and wanted.fits(x)][wanted.place :]
    return found[0].astype(np.float32).reshape(samples, wanted.width) if found else None


def _forwarded(inputs: Any, description: Description, samples: int, rows: slice) -> Inputs:
    """Copies, as `preprocess` would have left them: channels first, and pixels from 0 to 1."""
    given = inputs if isinstance(inputs, Mapping) else {description.first_input: inputs}
    forwarded = {}
    for name, values in given.items():
        if (x := _on_host(values)).shape[:1] != (samples,):
            continue
        x = np.moveaxis(x[rows], -1, 1) if name in description.channels_last else x[rows]
        if x.dtype == np.uint8 and name not in MASKS:
            x = x / 255
        kind = np.float32 if x.dtype.kind == "f" else bool if x.dtype == bool else np.int64
        forwarded[UNNAMED if name == description.first_input else name] = x.astype(kind)
    return forwarded if UNNAMED in forwarded else {}


def _measurement(rows: MomentRows) -> Measurement:
    """With the calls of each layer merged. Raises `BadRecord`."""
    count, mean, var = (x.astype(np.float64) for x in (rows.counts, rows.mean, rows.var))
    if not all(np.isfinite(x).all() for x in (count, mean, var)):
        raise BadRecord(Cause.NON_FINITE, "the moments hold NaN or infinity")
    calls, layout, layers, columns = _layouts(rows.description)
    if len(layout.layers) == len(calls.layers):
        return Measurement(layout, count, mean, var)
    total = _summed(count, layers)
    share = calls.per_channel(count / np.maximum(total[:, layers], 1))
    pooled = _summed(share * mean, columns)
    spread = _summed(share * (var + (mean - pooled[:, columns]) ** 2), columns)
    return Measurement(layout, total, pooled, spread)


@lru_cache(maxsize=64)
def _layouts(description: Description) -> tuple[Layout, Layout, Integers, Integers]:
    """Those of the calls and of the layers, each call's layer, and each channel's column."""
    calls, layout = Layout(description.layers), Layout(tuple(dict.fromkeys(description.layers)))
    layers = np.array([layout.layers.index(call) for call in calls.layers])
    offsets = np.repeat(layout.starts[layers] - calls.starts, calls.widths)
    return calls, layout, layers, offsets + np.arange(len(offsets))


def _summed(values: Floats, columns: Integers) -> Floats:
    sums = np.zeros((len(values), columns.max() + 1))
    np.add.at(sums.T, columns, values.T)
    return sums
