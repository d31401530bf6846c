"""Sending what was gathered in records that the destination takes."""

import math
from collections.abc import Sequence

import numpy as np
import structlog

from monitor.domain.errors import BadRecord
from monitor.domain.records import Probed
from monitor.drift.packing import layout_to_json
from monitor.probe.counts import Counts, Loss
from monitor.probe.reports import Inputs, cut, inputs_bytes, row_bytes
from monitor.probe.sinks import Sink
from monitor.records.probe_record import MAX_ROWS, encode_probed

MAX_INPUT_BYTES = 8 << 20  # in one record
RECORD_BYTES = 950_000  # within the megabyte that Kafka takes by default
_FEWEST_ROWS = 8  # below this, repeating the pooled moments in every part costs too much

log = structlog.get_logger()


class Delivery:
    """Learns from refusals how much a record may hold. Used from one thread."""

    def __init__(self, sink: Sink, counts: Counts) -> None:
        self.input_bytes = MAX_INPUT_BYTES
        self._most_rows = MAX_ROWS  # 0 once the destination takes nothing but pooled moments
        self._sink = sink
        self._counts = counts

    def send(self, probed: Probed, inputs: Sequence[Inputs], segment: str) -> None:
        """Counts each sample as sent or dropped, and never raises."""
        start, total = 0, probed.tally.samples
        try:
            while start < total:
                if not self._most_rows:
                    probed = Probed(probed.version, probed.tally)
                samples = self._fitting(cut(probed, start, total), inputs_bytes(inputs))
                part = cut(probed, start, start + samples)
                try:
                    self._sink.send(encode_probed(part, _stacked(inputs)), segment)
                except BadRecord as refusal:
                    inputs = self._shed(part, inputs, refusal)
                else:
                    self._counts.sent += samples
                    start, inputs = start + samples, ()
        except Exception as error:
            self._counts.drop(Loss.SEND_FAILED, total - start, error)

    def _fitting(self, probed: Probed, forwarded: int) -> int:
        """How many samples make the first of some even parts."""
        samples, moments, size = probed.tally.samples, probed.tally.moments, row_bytes(probed)
        if not size:
            return samples
        channel_bytes = 8 if probed.watched else 16
        pooled = channel_bytes * len(moments.mean) + len(layout_to_json(moments.layout))
        room = max(RECORD_BYTES - pooled, RECORD_BYTES // 4)
        if forwarded and size + forwarded > room:
            return 1  # which leaves the inputs all the room that there is
        parts = max(math.ceil(size / room), math.ceil(samples / self._most_rows))
        return math.ceil(samples / parts)

    def _shed(self, part: Probed, inputs: Sequence[Inputs], refusal: BadRecord) -> Sequence[Inputs]:
        """Give up inputs first, then rows, since the pooled moments matter most."""
        if inputs:
            log.warning("the drift probe forwards fewer inputs than asked", error=str(refusal))
            inputs = inputs[: len(inputs) // 2]
            self.input_bytes = inputs_bytes(inputs)
        elif not row_bytes(part):
            raise refusal
        elif part.tally.samples > _FEWEST_ROWS:
            self._most_rows = math.ceil(part.tally.samples / 2)
        else:
            self._most_rows = 0
            log.warning(
                "the drift probe sends only pooled moments, which catch fewer shifts and hold no"
                " predictions; let its destination take larger records",
                error=str(refusal),
            )
        return inputs


def _stacked(samples: Sequence[Inputs]) -> Inputs | None:
    if not samples:
        return None
    return {name: np.stack([each[name] for each in samples]) for name in samples[0]}
