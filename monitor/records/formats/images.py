"""Encoded images, as arrays of 8 or 16 bits: grey or RGB, channels first, upright."""

import io
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from monitor.config.stream.records import MAX_IMAGE_SIDE
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import Batch
from monitor.records.formats.content import Array, check_size, malformed

MAX_IMAGES = 4096

KINDS = "JPEG, PNG, WebP, BMP, TIFF, GIF or PNM"

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP|BM....\0\0\0\0|II[*+]\0|MM\0[*+]|GIF8[79]a"
    rb"|P[1-6]\s+(#[^\n]{0,200}\n\s*){0,9}\d+\s+\d+\s",
    re.DOTALL,
)
_SUBFILE_TYPE = 254  # a TIFF tag, whose lowest bit marks a thumbnail
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_BYTES_PER_PIXEL = 4  # as Pillow holds colour
_ENDINGS = (b"\xff\xd9", b"IEND\xaeB`\x82")

# The limit on decoded size answers this warning.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# Faulty tags either leave the pixels alone or end in a rejection, and would fill the log.
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")


def is_image(head: bytes) -> bool:
    return _SIGNATURE.match(head) is not None


def is_finished(data: bytes) -> bool:
    """Pillow reads an image whose last bytes are still to come."""
    return data.endswith(_ENDINGS)


def check_count(count: int) -> None:
    if count > MAX_IMAGES:
        raise BadRecord(Cause.OVERSIZED, f"{count:,} images; a record may hold {MAX_IMAGES:,}")


def read_images(encoded: Iterable[bytes], limit: int) -> Batch:
    """Decode images that may take `limit` bytes together."""
    images: list[Array] = []
    size = 0
    for data in encoded:
        if not is_image(data):
            raise BadRecord(Cause.WRONG_TYPE, f"the bytes are not a {KINDS} image")
        with malformed("image"), _open(data) as file:
            for image in _frames(file):
                check_count(len(images) + 1)
                size += image.width * image.height * _BYTES_PER_PIXEL
                check_size(f"decoding {image.width}×{image.height} pixels", size, limit)
                if max(image.size) > MAX_IMAGE_SIDE:
                    raise BadRecord(Cause.OVERSIZED, f"a side is over {MAX_IMAGE_SIDE:,} pixels")
                images.append(_pixels(image, data))
    return _batch_of(images)


def _batch_of(images: list[Array]) -> Batch:
    if not images:
        raise BadRecord(Cause.EMPTY, "there are no images")
    if len({(image.shape, image.dtype) for image in images}) > 1:
        return Batch(tuple(np.array(image, order="C") for image in images), layout="NCHW")
    return Batch(np.array(images, order="C"), layout="NCHW")


def _open(data: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(data), formats=_FORMATS)
    except Image.DecompressionBombError:
        raise BadRecord(Cause.OVERSIZED, "the image has too many pixels; scale it down") from None
    except UnidentifiedImageError:
        problem = "the image's header is cut short, or states a kind of pixel that Pillow lacks"
        raise BadRecord(Cause.MALFORMED, f"{problem}; save it as PNG") from None


def _frames(image: Image.Image) -> Iterator[Image.Image]:
    """Each page of a TIFF and each frame of an animation is a sample. A JPEG's others are not."""
    if image.format in ("JPEG", "MPO") or not getattr(image, "is_animated", False):
        yield image
        return
    for number, frame in enumerate(ImageSequence.Iterator(image), start=1):
        check_count(number)
        if not getattr(frame, "tag_v2", {}).get(_SUBFILE_TYPE, 0) & 1:
            yield frame


def _pixels(image: Image.Image, data: bytes) -> Array:
    lower = _lower_bytes(image, data)
    pixels = _upright(image)
    return pixels if lower is None else pixels.astype(np.uint16) << 8 | lower


def _lower_bytes(image: Image.Image, data: bytes) -> Array | None:
    """Pillow keeps the upper byte of 16-bit colour, or the lower if told the wrong byte order."""
    tiles = []
    for tile in getattr(image, "tile", ()):
        mode, *rest = tile.args if isinstance(tile.args, tuple) and tile.args else (tile.args,)
        if not re.fullmatch(r"RGB[AX]?;16[BLN]", str(mode)):
            return None
        swapped = mode[:-1] + _OTHER_BYTE[mode[-1]]
        tiles.append(tile._replace(args=(swapped, *rest) if rest else swapped))
    if not tiles:
        return None
    with _open(data) as twin:
        twin.seek(image.tell())
        vars(twin)["tile"] = tiles
        return _upright(twin)


def _upright(image: Image.Image) -> Array:
    image.load()
    # Cameras write faulty tags. Pillow turns the image first, and fails only as it rewrites them.
    with suppress(BadRecord), malformed("EXIF"):
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        pixels = np.asarray(image)[None]
        if image.mode == "F" or pixels.min() < 0 or pixels.max() >> 16:
            problem = "the image holds floats, or numbers outside 0 to 65,535"
            raise BadRecord(Cause.WRONG_TYPE, f"{problem}; save what the model takes as .npy")
        return pixels.astype(np.uint16)
    if image.mode in ("1", "L", "LA"):
        return np.asarray(image.convert("L"))[None]
    if not getattr(image, "is_animated", False):  # or later frames are drawn over this one
        image.info.pop("transparency", None)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB")).transpose(2, 0, 1)
