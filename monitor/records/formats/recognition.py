"""Telling formats apart by their first bytes. File names and content types often lie."""

import re
from enum import Enum, auto

from monitor.records.formats.images import is_image

HEAD_BYTES = 1024


class Format(Enum):
    NPY = auto()
    NPZ = auto()
    SAFETENSORS = auto()
    IMAGE = auto()
    PICKLE = auto()
    JSON = auto()
    PROTOBUF = auto()
    TEXT = auto()
    UNKNOWN = auto()


def recognise(data: bytes) -> Format:
    head = data[:HEAD_BYTES]
    if head.startswith(b"\x93NUMPY"):
        return Format.NPY
    # These bytes start with a length, so they can look like the start of any other format.
    if head[4:9] == b"\0\0\0\0{":
        return Format.SAFETENSORS
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return Format.NPZ
    if is_image(head):
        return Format.IMAGE
    if re.match(rb"\x80[\x02-\x05]|c[\w.]+\n\w+\np0\n|\([dl]p0\n", head):
        return Format.PICKLE
    if re.match(rb'(\xef\xbb\xbf)?\s*(\{\s*["}]|\[\s*[\[\]{"\d-]|[{\[]\s*$)', head):
        return Format.JSON
    if not re.search(rb"[\x00-\x08\x0e-\x19]", head):
        return Format.TEXT
    # The tag of one of a request's first five fields, or the Schema Registry's zero.
    return Format.PROTOBUF if head[0] in b"\x0a\x12\x1a\x22\x2a\x00" else Format.UNKNOWN
