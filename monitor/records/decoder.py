"""From a record's bytes to a batch of samples, with their segments and ids."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import TEXT_PAIR, BadRows, Batch, Placement, Record, as_name, is_text
from monitor.records import naming
from monitor.records.absences import Absences
from monitor.records.formats import cloudevents, images, strings
from monitor.records.formats.content import Content, check_sample_count, check_size
from monitor.records.formats.depth import BitDepth
from monitor.records.formats.joining import concatenated, kind_of
from monitor.records.objects import Objects
from monitor.records.unwrapping import Entry, Log, Unwrapper

_TELLING_SAMPLES = 32  # of a stream: fewer may all lack a value by chance


class Decoder:
    """Safe to use from several threads."""

    def __init__(self, decoding: DecodeSettings) -> None:
        self._settings = decoding
        self._objects = Objects(decoding.objects, decoding.max_size)
        self._depth = BitDepth(decoding.bit_depth)
        self._absences = Absences(decoding)

    def decode(self, record: Record) -> Batch | None:
        """Return None for a record that is not an input. Raises `BadRecord` or `Unavailable`."""
        batch = self.decode_quietly(record)
        self.warn(_TELLING_SAMPLES)
        return batch

    def warn(self, least_samples: int = 1) -> None:
        """Say, once each, which settings the records so far call into doubt."""
        self._depth.warn()
        self._absences.warn(least_samples)

    def decode_quietly(self, record: Record) -> Batch | None:
        """For a caller that calls `warn` once it has seen all the records."""
        if not cloudevents.is_input(record.headers, self._settings):
            return None
        if record.fault:
            raise BadRecord(*record.fault)
        check_size("the record", len(record.value), self._settings.max_size)
        unwrapper = Unwrapper(record, self._settings, self._objects)
        found = unwrapper.read_bytes(record.value)
        if isinstance(found, Log):
            return self._joined(found, record, unwrapper)
        return self._named(found, record, unwrapper)

    def decode_entry(self, entry: Entry, record: Record) -> Batch | None:
        """One entry of a log, as if it were a record by itself."""
        return self._entry(entry, record, Unwrapper(record, self._settings, self._objects))

    def name(self, content: Content, record: Record) -> Batch:
        """Give a batch its pixels' depth, its layout, its segments and its id."""
        settings = self._settings
        batch = _as_pair(content.batch, settings.input_names)
        if not batch.probed:
            batch = self._depth.narrowed(batch, are_images=batch.layout is not None)
        id = naming.id_of(record, content.fields, batch.id, settings)
        segments = self._segments(content, record)
        self._absences.note(len(batch), content.filled, any(segments) or bool(batch.probed))
        batch = replace(batch, layout=batch.layout or settings.layout, segment=segments[0], id=id)
        if content.places is None or (len(set(segments)) == 1 and not batch.bad_rows):
            return batch
        ids = np.full(len(batch), id, object)
        rows = len(batch) + batch.bad_rows.count if batch.bad_rows else None
        placement = Placement(np.array(segments, object), ids, content.places, rows)
        return replace(batch, placement=placement)

    def _segments(self, content: Content, record: Record) -> Sequence[str]:
        """One for the record or, if it is a table, one for each row."""
        settings, fields = self._settings, content.fields
        column = naming.field_name(settings.segment)
        usual = naming.segment_of(record, fields, settings)
        if not (column and content.segments):
            return [usual] * len(content.segments or [None])
        names: dict[Any, str] = {cell: as_name(cell) or usual for cell in set(content.segments)}
        return [names[cell] for cell in content.segments]

    def _named(self, content: Content | None, record: Record, unwrapper: Unwrapper) -> Batch | None:
        if content is None:
            return None
        record = replace(record, headers=cloudevents.with_metadata(unwrapper.headers))
        batch = self.name(content, record)
        return replace(batch, repeat_key=_repeat_key(content, record, batch.segment))

    def _entry(self, entry: Entry, record: Record, unwrapper: Unwrapper) -> Batch | None:
        if isinstance(entry.value, BadRecord):
            raise entry.value
        try:
            content = unwrapper.read_entry(entry.value)
            return self._named(content, replace(record, value=entry.as_bytes()), unwrapper)
        except BadRecord as error:
            raise BadRecord(error.cause, f"{entry.place}: {error}") from None

    def _joined(self, log: Log, record: Record, unwrapper: Unwrapper) -> Batch | None:
        """A log's entries as one batch. One that cannot be used is left out, and counted."""
        batches: list[Batch] = []
        bad, seen, size, samples = BadRows(), set(), 0, 0
        for number, entry in enumerate(log.entries, start=1):
            if number > log.MOST:
                raise BadRecord(Cause.OVERSIZED, f"a record may hold {log.MOST:,} requests")
            try:
                batch = self._entry(entry, record, unwrapper.for_entry())
            except BadRecord as error:
                # Going on would let every entry take the most work that is allowed.
                if error.cause is Cause.OVERSIZED:
                    raise
                bad.add(error)
                continue
            if batch is None or (batch.repeat_key and batch.repeat_key in seen):
                continue
            if batch.probed or (batches and kind_of(batch) != kind_of(batches[0])):
                problem = f"{entry.place} holds another kind of input; send it by itself"
                bad.add(BadRecord(Cause.WRONG_TYPE, problem))
                continue
            if batch.bad_rows and batch.bad_rows.first:
                bad.add(batch.bad_rows.first, batch.bad_rows.count)
            size, samples = size + batch.nbytes, samples + len(batch)
            check_size("the decoded record", size, self._settings.max_decoded_size)
            _check_samples(batch, samples)
            seen.add(batch.repeat_key)
            batches.append(batch)
        if not batches and bad.first:
            raise bad.first
        if not batches:
            return None
        whole, placement = concatenated(batches), _placement(batches)
        return replace(
            whole, placement=placement, repeat_key=None, bad_rows=bad if bad.count else None
        )


def _as_pair(batch: Batch, names: Sequence[str]) -> Batch:
    """Two texts that `records.input` names are a pair, in its order."""
    if not isinstance(batch.inputs, dict):
        return batch
    texts = [name for name in names if name in batch.inputs and is_text(batch.inputs[name])]
    if len(texts) != len(TEXT_PAIR) or set(texts) == set(TEXT_PAIR):
        return batch
    renamed = dict(zip(texts, TEXT_PAIR, strict=True))
    return replace(batch, inputs={renamed.get(name, name): x for name, x in batch.inputs.items()})


def _check_samples(batch: Batch, count: int) -> None:
    """Hold a log to the limits of one request of this kind."""
    first = batch[:1].arrays[0]
    if batch.layout and first.dtype == np.uint8:
        images.check_count(count)
    if first.dtype == object:
        strings.check_count(count)
    check_sample_count((count, *first.shape[1:]))


def _placement(batches: Iterable[Batch]) -> Placement:
    segments, ids, places = [], [], []
    before: Counter[str | None] = Counter()
    for batch in batches:
        own = batch.placement
        segments += [batch.segment] * len(batch) if own is None else list(own.segments)
        ids += [batch.id] * len(batch)
        places.append(before[batch.id] + (np.arange(len(batch)) if own is None else own.places))
        before[batch.id] += len(batch) + (batch.bad_rows.count if batch.bad_rows else 0)
    return Placement(np.array(segments, object), np.array(ids, object), np.concatenate(places))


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
