"""The probe's share of a serving thread: the moments of one call, handed on without waiting."""

import math
import threading
from dataclasses import dataclass

import torch
from torch import Tensor

from monitor.domain.records import UNNAMED
from monitor.models.inputs.padding import real_positions, unnested
from monitor.models.moments.kernels import plain_sums
from monitor.models.moments.readings import read_layer
from monitor.models.outputs.finding import find_scores, unsqueezed
from monitor.probe.call import Call, LayerSums
from monitor.probe.context import current_segment, take_ids
from monitor.probe.counts import Loss
from monitor.probe.reporter import Reporter
from monitor.probe.reports import MAX_CLASSES
from monitor.probe.served import ServedNetwork
from monitor.probe.share import InputShare

BEGIN, END, INPUT = -1, -2, -3
"""The steps of a call that are not the number of a layer.

`INPUT` brings a further input, and `END` the tensor that may hold the class scores.
"""

_MAX_READINGS = 10_000


@dataclass
class _ThreadState(threading.local):
    call: Call | None = None
    skipping: bool = False  # inside a call that is already counted as lost


class Watcher:
    def __init__(
        self,
        served: ServedNetwork,
        reporter: Reporter,
        input_share: float,
        pad_id: int | None,
        predictions: bool,
    ) -> None:
        self._pad_id = pad_id
        self._predictions = predictions
        self._served = served
        self._reporter = reporter
        self._share = InputShare(input_share, reporter)
        self._state = _ThreadState()

    def see(self, step: int, x: Tensor | None, name: str) -> None:
        """Never raises."""
        try:
            if step == BEGIN:
                self._begin(x)
            elif step == END:
                self._end(x)
            elif x is not None and step == INPUT:
                self._take(name, x.detach())
            elif x is not None:
                self._read(step, x.detach())
        except Exception as error:
            self._abandon(Loss.ERROR, error)

    def refresh(self) -> None:
        """Take up the weights that the network holds now. Never raises."""
        try:
            self._served.refresh()
        except Exception as error:
            self._reporter.counts.drop(Loss.ERROR, 0, error)

    def _begin(self, x: Tensor | None) -> None:
        call = self._state.call = Call(self._served.weights, current_segment.get())
        self._state.skipping = False
        if x is not None and x.ndim:
            call.samples = len(x)
            call.forwarded = self._share.rows_owed(len(x))
            self._take(UNNAMED, x.detach())

    def _take(self, name: str, x: Tensor) -> None:
        """Learn from an input what is padding, and copy the rows that are to be forwarded."""
        call = self._state.call
        if call is None or not x.ndim or len(x) != (call.samples or len(x)):
            return
        call.work.queue_on(x.device)
        if (real := real_positions({name: x}, self._pad_id)) is not None:
            call.real = real
        if call.forwarded:
            call.inputs[name] = x[call.forwarded].clone()

    def _read(self, step: int, x: Tensor) -> None:
        call = self._state.call
        if call is None:
            if step == 0 and not self._state.skipping:
                self._reporter.counts.drop(Loss.OUTSIDE_CALL, x.size(0))
            return
        x, real = unnested(x) if x.is_nested else (x, call.real)
        call.samples = call.samples or len(x)
        tap = call.weights.taps[step]
        if tap.module.training and tap.running and not tap.frozen:
            self._abandon(Loss.TRAINING)
        elif len(call.readings) + len(call.sums) == _MAX_READINGS:
            self._abandon(Loss.ERROR, ValueError("too many layers ran in one call"))
        elif x.numel():
            call.work.queue_on(x.device)
            x = tap.arrange(x)
            real = tap.real_in(x, real)
            if real is None and tap.centred and (sums := plain_sums(x)):
                call.sums.append(LayerSums(tap.name, math.prod(x.shape[2:]), *sums))
            else:
                call.readings.append(read_layer(tap, x, real))

    def _end(self, output: Tensor | None) -> None:
        call = self._state.call
        if call and call.weights.overwritten():
            self._abandon(Loss.WEIGHTS_CHANGED)
            self._reporter.soon(self._refresh_if_overwritten)
        elif call and not call.readings and not call.sums:
            self._abandon(Loss.NO_LAYER_RAN)
        elif call:
            call.ids = take_ids(call.samples, self._reporter.counts)
            call.scores = self._scores_in(output, call)
            call.condense()
            self._reporter.submit(call)
        self._state.call, self._state.skipping = None, False

    def _scores_in(self, output: Tensor | None, call: Call) -> Tensor | None:
        """A copy, since the server may edit its output in place."""
        if output is None or not self._predictions:
            return None
        scores = find_scores(unsqueezed(output.detach(), call.samples), call.samples)
        if scores is None or scores.ndim != 2 or scores.shape[1] > MAX_CLASSES:
            return None
        call.work.queue_on(scores.device)
        return scores.to(torch.float32, copy=True)

    def _refresh_if_overwritten(self) -> None:
        if self._served.weights.overwritten():
            self.refresh()

    def _abandon(self, loss: Loss, error: Exception | None = None) -> None:
        call, self._state.call, self._state.skipping = self._state.call, None, True
        self._reporter.counts.drop(loss, call.samples if call else 0, error)
        if call and call.ids is None:
            # So that the later samples of an id keep their places.
            take_ids(call.samples, self._reporter.counts)
