"""From a record's bytes to a batch of samples."""

import hashlib
import io
from dataclasses import replace
from typing import Any

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import Batch, Record
from monitor.records import naming, probe_record
from monitor.records.formats import arrays, cloudevents, images, requests, tables
from monitor.records.formats.content import Content, check_size, listing
from monitor.records.formats.delimited import MAX_LINE
from monitor.records.formats.documents import parse_json
from monitor.records.formats.protobuf import read_protobuf
from monitor.records.formats.recognition import Format, recognise
from monitor.records.objects import Objects

ARRAY_FORMATS = {
    Format.NPY: arrays.open_npy,
    Format.NPZ: arrays.open_npz,
    Format.SAFETENSORS: arrays.open_safetensors,
}

_KNOWN = ".npy, .npz, safetensors, JPEG, PNG, JSON or an inference request"


class Decoder:
    """Safe to use from several threads."""

    def __init__(self, decoding: DecodeSettings) -> None:
        self._settings = decoding
        self._objects = Objects(decoding.objects, decoding.max_size)

    def decode(self, record: Record) -> Batch | None:
        """Return None for a record that is not an input. Raises `BadRecord` or `Unavailable`."""
        if not cloudevents.is_input(record.headers, self._settings):
            return None
        if record.fault:
            raise BadRecord(*record.fault)
        check_size("the record", len(record.value), self._settings.max_size)
        reading = _Reading(record, self._settings, self._objects)
        content = reading.read_bytes(record.value)
        if content is None:
            return None
        record = replace(record, headers=cloudevents.with_metadata(reading.headers))
        batch = self.name(content, record)
        return replace(batch, repeat_key=_repeat_key(content, record, batch.segment))

    def name(self, content: Content, record: Record) -> Batch:
        """Give a batch its layout, segment and id."""
        batch, settings = content.batch, self._settings
        return replace(
            batch,
            layout=batch.layout or settings.layout,
            segment=naming.segment_of(record, content.fields, settings),
            id=naming.id_of(record, content.fields, batch.id, settings),
        )


class _Reading:
    """One record's way in: through an event's envelope and a reference, each at most once."""

    def __init__(self, record: Record, settings: DecodeSettings, objects: Objects) -> None:
        self.headers = record.headers
        self._settled = record.settled
        self._settings = settings
        self._objects = objects
        self._opened: set[str] = set()

    def read_bytes(self, data: bytes) -> Content | None:
        settings = self._settings
        if not data or data.isspace():
            raise BadRecord(Cause.EMPTY, "the record is empty")
        match kind := recognise(data):
            case Format.SAFETENSORS if probe_record.is_probed(data):
                return Content(probe_record.decode_probed(data))
            case Format.NPY | Format.NPZ | Format.SAFETENSORS:
                stored = ARRAY_FORMATS[kind](io.BytesIO(data), len(data), settings)
                check_size("the decoded record", stored.decoded_size, settings.max_decoded_size)
                return Content(next(stored.batches(len(stored))))
            case Format.IMAGE:
                if not images.is_finished(data):
                    self._require_settled()
                return Content(images.read_images([data], settings.max_decoded_size))
            case Format.JSON:
                return self._read_json(data)
            case Format.PROTOBUF:
                return read_protobuf(data, settings)
            case Format.TEXT if settings.features:
                tables.check_rows(tables.count_lines(data) - 1)
                return self._read_table(tables.from_csv(io.BytesIO(data), settings))
            case Format.TEXT:
                problem = f"not {_KNOWN}; to read CSV, name its columns in records.features"
                raise BadRecord(Cause.MALFORMED, problem)
            case Format.PICKLE:
                raise BadRecord(Cause.PICKLED, "a pickle could run code; use .npy or safetensors")
        raise BadRecord(Cause.MALFORMED, f"not {_KNOWN}; text must be uncompressed UTF-8")

    def _read_json(self, data: bytes) -> Content | None:
        settings, limit = self._settings, self._settings.max_decoded_size
        if settings.features and tables.is_json_lines(data[:MAX_LINE], settings):
            tables.check_rows(tables.count_lines(data))
            return self._read_table(tables.from_json_lines(io.BytesIO(data), settings))
        if parts := requests.split_binary(data, limit):
            return self._read_document(*parts)
        return self._read_document(parse_json(data, limit))

    def _read_document(self, document: Any, binary: memoryview | None = None) -> Content | None:
        settings = self._settings
        if cloudevents.is_envelope(document):
            return self._read_event(document)
        if tables.are_rows(document, settings):
            return tables.read_whole(tables.from_objects(document, settings), settings)
        if not isinstance(document, dict):
            problem = "a JSON list should hold objects with the columns named in records.features"
            raise BadRecord(Cause.MALFORMED, problem)
        if requests.is_request(document):
            return requests.read_json_request(document, binary or memoryview(b""), settings)
        if tables.are_rows(document.get("instances"), settings):
            rows = tables.read_whole(tables.from_objects(document["instances"], settings), settings)
            given = {name: value for name, value in rows.fields.items() if value is not None}
            return Content(rows.batch, document | given)
        if "instances" in document:
            return requests.read_instances(document, settings)
        if tables.is_row(document, settings):  # perhaps the first of many lines
            return self._read_table(tables.from_objects([document], settings))
        if "uri" in document:
            return self._read_object(document)
        if requests.is_response(document) and "inputs" not in document:
            return None
        raise BadRecord(
            Cause.MALFORMED,
            f"the JSON holds {listing(document)}; expected a list of inputs or instances, "
            "a uri, or the columns named in records.features",
        )

    def _read_event(self, envelope: dict[str, Any]) -> Content | None:
        self._open("CloudEvent")
        attributes, body = cloudevents.open_envelope(envelope)
        self.headers = {**self.headers, **attributes}
        if not cloudevents.is_input(self.headers, self._settings):
            return None
        return self.read_bytes(body) if isinstance(body, bytes) else self._read_document(body)

    def _read_object(self, reference: dict[str, Any]) -> Content | None:
        self._open("reference")
        content = self.read_bytes(self._objects.read(reference["uri"]))
        return content and replace(content, fields={**content.fields, **reference})

    def _read_table(self, table: tables.Table) -> Content:
        self._require_settled()
        return tables.read_whole(table, self._settings)

    def _open(self, wrapping: str) -> None:
        if wrapping in self._opened:
            raise BadRecord(Cause.MALFORMED, f"a {wrapping} leads to another {wrapping}")
        self._opened.add(wrapping)
        self._settled = True  # the wrapping was whole

    def _require_settled(self) -> None:
        """For formats in which half a file reads as a whole one, and would later count again."""
        if not self._settled:
            raise BadRecord(Cause.MALFORMED, "the file may still be being written")


def _repeat_key(content: Content, record: Record, segment: str) -> str | None:
    parts = cloudevents.identity(record.headers)
    if parts is None and content.is_request:
        id = record.headers.get("x-request-id") or (content.batch.id or "").encode()
        # Clients reuse request ids, so the body has to match as well.
        parts = [id, record.value] if id else None
    if parts is None:
        return None
    digest = hashlib.sha256(segment.encode())
    for part in parts:
        digest.update(len(part).to_bytes(8))
        digest.update(part)
    return digest.hexdigest()[:32]
