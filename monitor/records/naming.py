"""A record's segment and id: where they are found, and how a file's path carries them."""

import re
from collections.abc import Mapping
from pathlib import PurePath, PurePosixPath
from typing import Any
from urllib.parse import unquote

from monitor.config.stream.records import DecodeSettings, FieldOrigin
from monitor.domain.errors import BadRecord, Cause, UsageError
from monitor.domain.records import NO_SEGMENT, Record, as_name
from monitor.records.formats.content import brief
from monitor.records.keys import field_value

ID_MARK = "~id="

# A year and a month, in one folder or two: 2030-01-02, 20300102, 2030/01, year=2030/month=1.
_DATED = re.compile(r"/(\w+=)?20\d\d([-_./](\w+=)?(0?[1-9]|1[0-2])(?!\d)|(0[1-9]|1[0-2])[0-3]\d)")


def segment_of(record: Record, fields: Mapping[str, Any], settings: DecodeSettings) -> str:
    origin, file = settings.segment, record.position.file
    if file and (segment := folder_segment(PurePosixPath(file.path), settings)):
        return segment
    if origin == "auto":
        origin = FieldOrigin(header="segment")
    return _find(origin, record, fields) or NO_SEGMENT


def folder_segment(path: PurePath, settings: DecodeSettings) -> str:
    """The segment that a file's folders name. `path` starts inside the watched directory.

    Folders from a date on are left out, or a camera would be a new segment every day.

    >>> folder_segment(PurePath("site/gate/2030-01-02/a.jpg"), DecodeSettings())
    'site/gate'
    """
    if settings.segment == "none" or field_name(settings.segment):
        return NO_SEGMENT
    folders = path.parent.parts[: 1 if settings.segment == "subfolder" else None]
    undated = _DATED.split("/".join(folders))[0]
    return as_name(unquote(undated, errors="backslashreplace")) or NO_SEGMENT


def id_of(
    record: Record, fields: Mapping[str, Any], own: str | None, settings: DecodeSettings
) -> str | None:
    """`own` is the id that the format itself gives, as an inference request does."""
    if settings.id != "auto":
        return _find(settings.id, record, fields) or _sent_id(record)
    file = record.position.file
    given = (as_name(record.headers.get(name)) for name in ("id", "ce_id", "x-request-id"))
    found = next(filter(None, given), None) or _sent_id(record) or as_name(own)
    return found or (as_name(file.path) if file else None)


def field_name(origin: FieldOrigin | str) -> str | None:
    return origin.field if isinstance(origin, FieldOrigin) else None


def check_sendable(segment: str | None, id: str | None, settings: DecodeSettings) -> None:
    """Refuse a segment or an id that the stream would not read back."""
    for key, given, origin in (("segment", segment, settings.segment), ("id", id, settings.id)):
        if given and (origin == "none" or field_name(origin)):
            where = f"the field {field_name(origin)}" if origin != "none" else "nowhere"
            raise UsageError(f"records.{key} takes the {key} from {where}, so none can be sent")


def as_path_part(name: str) -> str:
    """Escape what a file system would take amiss."""
    return re.sub(r'[\x00-\x1f%/\\:*?"<>|~]|^\.', lambda match: f"%{ord(match[0]):02X}", name)


def _find(origin: FieldOrigin | str, record: Record, fields: Mapping[str, Any]) -> str | None:
    if not isinstance(origin, FieldOrigin):
        return as_name(record.key) if origin == "key" else None
    if origin.header:
        return as_name(record.headers.get(origin.header.lower()))
    value = field_value(fields, str(origin.field))
    if isinstance(value, list | dict):
        raise BadRecord(Cause.MALFORMED, f"{origin.field} should be text, not {brief(value)}")
    return as_name(value)


def _sent_id(record: Record) -> str | None:
    file = record.position.file
    _, mark, escaped = PurePosixPath(file.path if file else "").stem.rpartition(ID_MARK)
    return as_name(unquote(escaped)) if mark else None
