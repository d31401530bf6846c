"""The strings of a record, which are encoded images or else text."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import Batch, as_text
from monitor.records.formats import images
from monitor.records.formats.content import brief
from monitor.records.formats.documents import from_base64
from monitor.records.formats.joining import side_by_side

MAX_TEXTS = 16_384  # of one record
MAX_TEXT_LENGTH = 1 << 20

_HEAD = 128  # of base64: room for a data URI's prefix and an image's signature


def check_count(count: int) -> None:
    if count > MAX_TEXTS:
        raise BadRecord(Cause.OVERSIZED, f"{count:,} strings; a record may hold {MAX_TEXTS:,}")


def read_strings(strings: Sequence[str | bytes], settings: DecodeSettings) -> Batch:
    """If any is an image, plain or in base64, all must be."""
    check_count(len(strings))
    if not strings:
        raise BadRecord(Cause.EMPTY, "the inputs hold no values")
    if any(map(_is_image, strings)):
        return read_encoded_images(strings, settings)
    return Batch(as_text([_text(each) for each in strings]))


def read_encoded_images(strings: Sequence[str | bytes], settings: DecodeSettings) -> Batch:
    images.check_count(len(strings))
    return images.read_images(map(_unwrapped, strings), settings.max_decoded_size)


def as_images_if_encoded(batch: Batch, settings: DecodeSettings) -> Batch:
    """Read each input of a batch that holds a table's cells as they came."""
    columns: dict[str, list[Any]] = {name: list(cells) for name, cells in batch.named.items()}
    inputs = {name: read_strings(cells, settings) for name, cells in columns.items()}
    return replace(side_by_side(inputs), labels=batch.labels)


def _is_image(string: str | bytes) -> bool:
    if isinstance(string, bytes) and images.is_image(string):
        return True
    head = string[:_HEAD] if isinstance(string, str) else string[:_HEAD].decode("latin-1")
    if head.startswith("data:image/"):
        return True
    plain = head.rpartition(";base64,")[2].replace("\r", "").replace("\n", "")[:32]
    return len(plain) == 32 and images.is_image(_unwrapped(plain))


def _unwrapped(string: str | bytes) -> bytes:
    if isinstance(string, bytes) and images.is_image(string):
        return string
    try:
        return from_base64(string if isinstance(string, str) else string.decode("latin-1"))
    except BadRecord:
        return b""


def _text(string: str | bytes) -> str:
    if len(string) > MAX_TEXT_LENGTH:
        raise BadRecord(Cause.OVERSIZED, f"a text is over {MAX_TEXT_LENGTH:,} characters long")
    try:
        return string if isinstance(string, str) else string.decode()
    except UnicodeDecodeError:
        problem = f"{brief(string)} is neither UTF-8 text nor a {images.KINDS} image"
        raise BadRecord(Cause.WRONG_TYPE, problem) from None
