"""Finding the inputs in a record's bytes, whatever their format and whatever wraps them."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import IO, Any, ClassVar, NamedTuple

from pydantic_core import from_json, to_json

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import Record
from monitor.records import probe_record
from monitor.records.formats import arrays, cloudevents, images, requests, responses
from monitor.records.formats.content import Content, check_size, listing
from monitor.records.formats.documents import check_parsed_size, parse_documents, parse_json
from monitor.records.formats.protobuf import read_protobuf
from monitor.records.formats.recognition import NO_KNOWN_FORMAT, Format, recognise, unread_kind
from monitor.records.objects import Objects
from monitor.records.tables import frames, reading, rows
from monitor.records.tables.delimited import MAX_LINE
from monitor.records.tables.parquet import ParquetTable

ARRAY_FORMATS = {
    Format.NPY: arrays.open_npy,
    Format.NPZ: arrays.open_npz,
    Format.SAFETENSORS: arrays.open_safetensors,
}

_LINE = re.compile(rb"[^\r\n]+")
_MAX_WRAPPERS = 3  # the keys that may lead from a log's entry to its request


class Entry(NamedTuple):
    place: str
    value: Any  # parsed JSON, or the `BadRecord` that says why it is not

    def as_bytes(self) -> bytes:
        return to_json(self.value)


@dataclass(frozen=True)
class Log:
    """Several requests, events or responses, one after the other."""

    MOST: ClassVar[int] = 4096  # of one record

    entries: Iterable[Entry]


def is_log(head: bytes) -> bool:
    """Whether this begins with a line that is a JSON object by itself, and goes on after it."""
    lines = (line[0] for line in _LINE.finditer(head) if not line[0].isspace())
    first = next(lines, b"").removeprefix(b"\xef\xbb\xbf")
    try:
        is_object = next(lines, None) is not None and isinstance(from_json(first), dict)
    except ValueError:
        return False
    return is_object and b'"binary_data_size"' not in first


def log_lines(file: IO[bytes], settings: DecodeSettings) -> Iterator[Entry]:
    for number, line in enumerate(iter(lambda: file.readline(settings.max_size + 1), b""), 1):
        check_size(f"line {number}", len(line), settings.max_size)
        try:
            if line.strip(b" \t\r\n\x1a"):
                values = list(parse_documents(line, settings.max_decoded_size))
                yield from (Entry(f"line {number}", value) for value in values)
        except BadRecord as error:
            yield Entry("", BadRecord(error.cause, f"line {number}: {error}"))


class Unwrapper:
    """One record's way in: through an event, a reference and a log, each at most once."""

    def __init__(self, record: Record, settings: DecodeSettings, objects: Objects) -> None:
        self.headers = record.headers
        self._record = record
        self._settings = settings
        self._objects = objects
        self._opened: set[str] = set()
        self._fetched: list[object] = []  # shared by the entries of a log

    def for_entry(self) -> "Unwrapper":
        other = Unwrapper(
            replace(self._record, headers=self.headers), self._settings, self._objects
        )
        other._fetched = self._fetched
        return other

    def read_entry(self, document: Any) -> Content | None:
        self._open("log")
        found = self._read_document(document)
        if isinstance(found, Log):
            raise BadRecord(Cause.MALFORMED, "a log leads to another log")
        return found

    def read_bytes(self, data: bytes) -> Content | Log | None:
        settings = self._settings
        if not data or data.isspace():
            raise BadRecord(Cause.EMPTY, "the record is empty")
        match kind := recognise(data):
            case Format.SAFETENSORS if probe_record.is_probed(data):
                return Content(probe_record.decode_probed(data))
            case Format.NPY | Format.NPZ | Format.SAFETENSORS:
                stored = ARRAY_FORMATS[kind](io.BytesIO(data), len(data), settings)
                check_size("the decoded record", stored.decoded_size, settings.max_decoded_size)
                if len(stored) > (most := stored.most_samples):
                    problem = f"{len(stored):,} samples; a record may hold {most:,} of their kind"
                    raise BadRecord(Cause.OVERSIZED, f"{problem}, so split it")
                if stored.columns:
                    return reading.read_whole(stored.table(settings), settings)
                return Content(next(stored.batches(len(stored), settings)))
            case Format.IMAGE:
                if not images.is_finished(data):
                    self._require_settled()
                return Content(images.read_images([data], settings.max_decoded_size))
            case Format.JSON:
                return self._read_json(data)
            case Format.REGISTRY_JSON:
                return self._read_json(data[5:])
            case Format.PROTOBUF:
                return read_protobuf(data, settings)
            case Format.PARQUET:
                parquet = ParquetTable(io.BytesIO(data), settings)
                reading.check_rows(parquet.rows, settings)
                check_size("the decoded record", parquet.decoded_size, settings.max_decoded_size)
                return reading.read_whole(parquet.table(), settings)
            case Format.TEXT:
                reading.check_rows(reading.count_lines(data) - 1)
                if rows.is_json_lines(data[:MAX_LINE], settings):
                    return self._read_table(rows.from_json_lines(io.BytesIO(data), settings))
                return self._read_table(rows.from_csv(io.BytesIO(data), settings))
            case Format.PICKLE:
                raise BadRecord(Cause.PICKLED, "a pickle could run code; use .npy or safetensors")
        if known := unread_kind(data):
            raise BadRecord(Cause.MALFORMED, f"this is {known}")
        raise BadRecord(Cause.MALFORMED, f"{NO_KNOWN_FORMAT}; text must be uncompressed UTF-8")

    def _read_json(self, data: bytes) -> Content | Log | None:
        settings, limit = self._settings, self._settings.max_decoded_size
        if rows.is_json_lines(data[:MAX_LINE], settings):
            reading.check_rows(reading.count_lines(data))
            return self._read_table(rows.from_json_lines(io.BytesIO(data), settings))
        check_parsed_size(data, limit)
        if is_log(data):
            self._require_settled()
            return Log(log_lines(io.BytesIO(data), settings))
        if parts := requests.split_binary(data, limit):
            return self._read_document(*parts)
        documents = parse_documents(data, limit)
        first = list(islice(documents, 2))
        if len(first) == 1:
            return self._read_document(first[0])
        self._require_settled()
        return self._read_list(list(islice(chain(first, documents), reading.MAX_ROWS + 1)))

    def _read_list(self, values: list[Any]) -> Content | Log | None:
        settings = self._settings
        if rows.are_rows(values, settings):
            return reading.read_whole(rows.from_objects(values, settings), settings)
        if values and isinstance(values[0], dict):
            return Log(Entry(f"entry {number}", value) for number, value in enumerate(values, 1))
        if values and isinstance(values[0], str):
            return requests.read_instances({}, values, settings)
        raise BadRecord(
            Cause.MALFORMED,
            "a JSON list should hold strings, requests, or objects with the columns named in "
            'records.features; put samples of numbers in {"instances": […]}',
        )

    def _read_document(
        self, document: Any, binary: memoryview | None = None
    ) -> Content | Log | None:
        settings = self._settings
        if not isinstance(document, dict):
            return self._read_list(document if isinstance(document, list) else [document])
        if cloudevents.is_envelope(document):
            return self._read_event(document)
        for key in responses.REQUEST_KEYS:
            if rows.are_rows(listed := document.get(key), settings) and not _are_tensors(listed):
                return requests.read_rows(document, document[key], settings)
        if requests.is_request(document):
            return requests.read_json_request(document, binary or memoryview(b""), settings)
        if "instances" in document:
            return requests.read_instances(document, document["instances"], settings)
        if (frame := frames.frame_rows(document, settings)) is not None:
            return requests.read_rows(document, frame, settings)
        if _holds_columns(rows.with_nested(document, settings), settings):
            return requests.read_columnar(document, document, settings)
        if rows.is_row(document, settings):  # perhaps the first of many lines
            return self._read_table(rows.from_objects([document], settings))
        if isinstance(inputs := document.get("inputs"), dict):
            return requests.read_columnar(document, inputs, settings)
        if isinstance(inputs, list):
            return requests.read_instances(document, inputs, settings)
        if "uri" in document:
            return self._read_object(document)
        return self._read_logged(document)

    def _read_logged(self, document: dict[str, Any]) -> Content | Log | None:
        """A log's entry may hold a request under a key of its own, or be only the response."""
        inner = _requests_in(document, self._settings)
        if len(inner) == 1 and "entry" not in self._opened:
            self._open("entry")
            found = self._read_document(inner[0])
            if isinstance(found, Content):
                return replace(found, fields={**document, **found.fields})
            return found
        if responses.is_response(document, rows.other_columns(self._settings)):
            return None
        raise BadRecord(
            Cause.MALFORMED,
            f"the JSON holds {listing(document)}; expected inputs, instances, text, a uri, "
            "or what records.input or records.features names",
        )

    def _read_event(self, envelope: dict[str, Any]) -> Content | Log | None:
        self._open("CloudEvent")
        attributes, body = cloudevents.open_envelope(envelope)
        self.headers = {**self.headers, **attributes}
        if not cloudevents.is_input(self.headers, self._settings):
            return None
        return self.read_bytes(body) if isinstance(body, bytes) else self._read_document(body)

    def _read_object(self, reference: dict[str, Any]) -> Content | Log | None:
        self._open("reference")
        if self._fetched:
            raise BadRecord(Cause.OVERSIZED, "a record may point to one object; send one for each")
        self._fetched.append(reference["uri"])
        found = self.read_bytes(self._objects.read(reference["uri"]))
        if isinstance(found, Content):
            return replace(found, fields={**found.fields, **reference})
        return found

    def _read_table(self, table: rows.Table) -> Content:
        self._require_settled()
        return reading.read_whole(table, self._settings)

    def _open(self, wrapping: str) -> None:
        if wrapping in self._opened:
            raise BadRecord(Cause.MALFORMED, f"a {wrapping} leads to another {wrapping}")
        self._opened.add(wrapping)

    def _require_settled(self) -> None:
        """For formats in which half a file reads as a whole one, and would later count again."""
        if not (self._record.settled or self._opened):  # a wrapping that opened was whole
            raise BadRecord(Cause.MALFORMED, "the file may still be being written")


def _are_tensors(listed: Any) -> bool:
    return isinstance(listed[0], dict) and {"datatype", "shape"} <= listed[0].keys()


def _holds_columns(document: dict[str, Any], settings: DecodeSettings) -> bool:
    """Whether each input that the settings name, or else `text`, is a list of samples."""
    wanted = rows.columns_among(list(document), settings)[:-3]
    if settings.features:  # one that is absent takes its fill, as in a row
        wanted = list(filter(None, wanted)) or wanted
    are_lists = all(name and isinstance(document[name], list) for name in wanted)
    return are_lists and wanted != ["inputs"]


def _requests_in(entry: dict[str, Any], settings: DecodeSettings) -> list[Any]:
    """The least nested requests under an entry's keys."""
    values = [_parsed_if_json(v, settings) for v in responses.besides_answers(entry).values()]
    for _ in range(_MAX_WRAPPERS):
        if found := [value for value in values if _is_request(value, settings)]:
            return found
        objects = (value for value in values if isinstance(value, dict))
        values = [v for o in objects for k, v in o.items() if not responses.is_about_answers(k)]
    return []


def _parsed_if_json(value: Any, settings: DecodeSettings) -> Any:
    """A logger may keep a request's body as a string."""
    if isinstance(value, str) and value.startswith("{"):
        with suppress(BadRecord):
            parsed = parse_json(value.encode(), settings.max_decoded_size)
            return parsed if _is_request(parsed, settings) else value
    return value


def _is_request(value: Any, settings: DecodeSettings) -> bool:
    if not isinstance(value, dict):
        return bool(settings.features) and rows.are_rows(value, settings)
    is_row = bool(settings.features or settings.input) and rows.is_row(value, settings)
    return is_row or responses.holds_request(value)
