"""Telling formats apart by their first bytes. File names and content types often lie."""

import re
from enum import Enum, auto

from monitor.records.formats.images import is_image

HEAD_BYTES = 1024
NO_KNOWN_FORMAT = (
    "the bytes are of no known format: not .npy, .npz, safetensors, an image, JSON, Parquet, "
    "an inference request or CSV"
)

_AS_TABLE = "save it as CSV or Parquet"
_AS_IMAGE = "save it as PNG or JPEG"
_AS_ARRAY = "save its arrays as .npz or safetensors"
# Kinds that people have and that are not read, by how they begin, with what to do about each.
_UNREAD = {
    rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff|([ -~]\0){4}|(\0[ -~]){4}": "UTF-16 text; save it as UTF-8",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18": "compressed; unpack it",
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar( {2})?\0": "an archive; unpack it",
    rb"\xd0\xcf\x11\xe0": f"an Excel workbook; {_AS_TABLE}",
    rb"ARROW1\0|\xff{4}...\0|FEA1\0": f"an Arrow or Feather table; {_AS_TABLE}",
    rb"Obj\x01|ORC[\0-\x1f]|SQLite format 3\0": f"an Avro, ORC or SQLite file; {_AS_TABLE}",
    rb"\x89HDF|MATLAB \d|CDF[\1\2]": f"an HDF5, NetCDF or MATLAB file; {_AS_ARRAY}",
    rb"....ftyp(hei|mif|avi[fs])": f"a HEIC or AVIF image; {_AS_IMAGE}",
    rb"\0\0\0\x0c(jP  |JXL )|\xff\x4f\xff\x51|\xff\x0a": f"JPEG 2000 or JPEG XL; {_AS_IMAGE}",
    rb"qoif\0|DDS \|\0|8BPS\0|v/1\x01|#\?RADIANCE": f"a rare kind of image; {_AS_IMAGE}",
    rb"(\xef\xbb\xbf)?(?i:<\?xml|<svg|<!doctype|<html)": "XML, SVG or HTML; save it as CSV or PNG",
    rb".{128}DICM": f"a DICOM image; {_AS_IMAGE}",
    rb"%PDF-": f"a PDF; {_AS_IMAGE}",
    rb"\0...ftyp|RIFF....AVI |\x1aE\xdf\xa3": "a video; save its frames as PNG or JPEG",
    rb"RIFF....WAVE|fLaC|OggS\0|ID3[\2-\4]": "audio; save what the model takes as .npy",
    rb"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
}


class Format(Enum):
    NPY = auto()
    NPZ = auto()
    SAFETENSORS = auto()
    IMAGE = auto()
    PARQUET = auto()
    PICKLE = auto()
    JSON = auto()
    REGISTRY_JSON = auto()  # after the Schema Registry's prefix: a zero, and a schema's id
    PROTOBUF = auto()
    TEXT = auto()
    UNKNOWN = auto()


def unread_kind(data: bytes) -> str | None:
    """What a file of a well-known kind that is not read is, and what to do with it."""
    head = data[:HEAD_BYTES]
    return next((kind for start, kind in _UNREAD.items() if re.match(start, head, re.DOTALL)), None)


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
    if head.startswith(b"PAR1\x15"):
        return Format.PARQUET
    if unread_kind(head):
        return Format.UNKNOWN
    if re.match(rb"\x80[\x02-\x05]|c[\w.]+\n\w+\np0\n|\([dl]p0\n", head):
        return Format.PICKLE
    if re.match(rb'(\xef\xbb\xbf)?\s*(\{\s*["}]|\[\s*(null|[\[\]{"\d-])|[{\[]\s*$)', head):
        return Format.JSON
    if re.fullmatch(rb'"([^"\\\r\n]|\\.?)*+"?', head):  # one string, which no table is
        return Format.JSON
    if re.match(rb"\0....[{\[]\s*[\"{\[]", head, re.DOTALL):
        return Format.REGISTRY_JSON
    # Under a header that reads as text, a control character is a fault of one cell.
    has_header = re.match(rb"[^\x00-\x08\x0a-\x1f]{6,}\r?\n", head)
    if has_header or not re.search(rb"[\x00-\x08\x0e-\x19]", head):
        return Format.TEXT
    # The tag of one of a request's first five fields, or the Schema Registry's zero.
    return Format.PROTOBUF if head[0] in b"\x0a\x12\x1a\x22\x2a\x00" else Format.UNKNOWN
