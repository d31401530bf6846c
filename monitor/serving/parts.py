"""A large published swap as several Kafka records, each within a broker's default limit."""

import hashlib
import json
from collections.abc import Iterator
from typing import Annotated

from pydantic import BaseModel, Field

from monitor.serving.published import MAX_WHOLE_BYTES

_PART_BYTES = 400_000  # escaping may double them


class _Part(BaseModel):
    """It has none of a swap's keys, so no reader takes it for one."""

    part_of: str  # the stream
    sha256: str  # of the whole
    part: Annotated[int, Field(ge=0)]
    parts: Annotated[int, Field(ge=1, le=MAX_WHOLE_BYTES // _PART_BYTES + 1)]
    text: str


def cut_into_parts(stream: str, whole: bytes) -> Iterator[tuple[str, bytes]]:
    """Keys and values. Each swap uses the same keys, so that compaction keeps only the latest."""
    digest, starts = hashlib.sha256(whole).hexdigest(), range(0, len(whole), _PART_BYTES)
    for number, start in enumerate(starts):
        text = whole[start : start + _PART_BYTES].decode("ascii")
        part = _Part(part_of=stream, sha256=digest, part=number, parts=len(starts), text=text)
        yield f"{stream}#{number}", json.dumps(part.model_dump()).encode()


class PartJoiner:
    """Holds the latest record of each key, as the compacted topic does. Any order will do."""

    def __init__(self, stream: str) -> None:
        self._stream = stream
        self._latest: dict[int, _Part] = {}

    def add(self, value: bytes) -> bytes | None:
        """The whole, if this is the part that completes one."""
        try:
            new = _Part.model_validate_json(value)
        except ValueError:
            return None
        if new.part_of != self._stream or new.part >= new.parts:
            return None
        self._latest[new.part] = new
        found = (self._latest.get(number) for number in range(new.parts))
        texts = [part.text for part in found if part and part.sha256 == new.sha256]
        return "".join(texts).encode() if len(texts) == new.parts else None
