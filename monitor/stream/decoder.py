"""From a record's bytes to a batch of samples."""

import io
from dataclasses import replace

from monitor.config.decoding import DecodeSettings
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import Batch, Record
from monitor.stream import naming, probe_record
from monitor.stream.formats import arrays, images
from monitor.stream.formats.content import Content, check_size
from monitor.stream.formats.recognition import Format, recognise

ARRAY_FORMATS = {
    Format.NPY: arrays.open_npy,
    Format.NPZ: arrays.open_npz,
    Format.SAFETENSORS: arrays.open_safetensors,
}


class Decoder:
    def __init__(self, decoding: DecodeSettings) -> None:
        self._settings = decoding

    def decode(self, record: Record) -> Batch | None:
        """Return None for a record that is not an input. Raises `BadRecord` or `Unavailable`."""
        if record.fault:
            raise BadRecord(*record.fault)
        data, settings = record.value, self._settings
        check_size("the record", len(data), settings.max_size)
        if not data:
            raise BadRecord(Cause.EMPTY, "the record is empty")
        kind = recognise(data)
        if kind is Format.SAFETENSORS and probe_record.is_probed(data):
            content = Content(probe_record.decode_probed(data))
        elif kind in ARRAY_FORMATS:
            stored = ARRAY_FORMATS[kind](io.BytesIO(data), len(data), settings)
            check_size("the decoded record", stored.decoded_size, settings.max_decoded_size)
            content = Content(next(stored.batches(len(stored))))
        elif kind is Format.IMAGE:
            content = Content(images.read_images([data], settings.max_decoded_size))
        elif kind is Format.PICKLE:
            raise BadRecord(Cause.PICKLED, "a pickle could run code; use .npy or safetensors")
        else:
            raise BadRecord(Cause.MALFORMED, "not a known format")
        batch = content.batch
        return replace(
            batch,
            layout=batch.layout or settings.layout,
            segment=naming.segment_of(record, content.fields, settings),
            id=naming.id_of(record, content.fields, batch.id, settings),
        )
