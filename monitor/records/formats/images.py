"""Encoded images, as `uint8` arrays: grey or RGB, channels first, upright."""

import io
import warnings
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from monitor.config.stream.records import MAX_IMAGE_SIDE
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import Batch
from monitor.records.formats.content import Array, check_size, malformed

MAX_IMAGES = 4096

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP")
_BYTES_PER_PIXEL = 4  # as Pillow holds colour
_ENDINGS = (b"\xff\xd9", b"IEND\xaeB`\x82")

# The limit on decoded size answers this warning.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def is_image(head: bytes) -> bool:
    return (
        head.startswith((b"\xff\xd8\xff", b"\x89PNG"))
        or (head.startswith(b"RIFF") and head[8:12] == b"WEBP")
        or (head.startswith(b"BM") and head[6:10] == bytes(4))
    )


def is_finished(data: bytes) -> bool:
    """Pillow reads an image whose last bytes are still to come."""
    return data.endswith(_ENDINGS)


def check_count(count: int) -> None:
    if count > MAX_IMAGES:
        raise BadRecord(Cause.OVERSIZED, f"{count:,} images; a record may hold {MAX_IMAGES:,}")


def read_images(encoded: Iterable[bytes], limit: int) -> Batch:
    """Decode images that may take `limit` bytes together."""
    images, size = [], 0
    for data in encoded:
        if not is_image(data):
            raise BadRecord(Cause.WRONG_TYPE, "the bytes are not a JPEG, PNG, WebP or BMP image")
        with malformed("image"), _open(data) as image:
            size += image.width * image.height * _BYTES_PER_PIXEL
            check_size(f"decoding {image.width}×{image.height} pixels", size, limit)
            if max(image.size) > MAX_IMAGE_SIDE:
                raise BadRecord(Cause.OVERSIZED, f"a side is over {MAX_IMAGE_SIDE:,} pixels")
            images.append(_pixels(image))
    return _batch_of(images)


def _batch_of(images: list[Array]) -> Batch:
    if not images:
        raise BadRecord(Cause.EMPTY, "there are no images")
    if any(image.shape != images[0].shape for image in images):
        return Batch(tuple(np.array(image, order="C") for image in images), layout="NCHW")
    return Batch(np.array(images, order="C"), layout="NCHW")


def _open(data: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(data), formats=_FORMATS)
    except Image.DecompressionBombError:
        raise BadRecord(Cause.OVERSIZED, "the image has too many pixels; scale it down") from None
    except UnidentifiedImageError:
        raise ValueError("its header is unreadable") from None


def _pixels(image: Image.Image) -> Array:
    image.load()
    # Cameras write faulty tags. Pillow turns the image first, and fails only as it rewrites them.
    with suppress(BadRecord), malformed("EXIF"):
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit grey. It keeps the upper byte of 16-bit colour.
        upper: Array = np.asarray(image) >> 8
        return upper.astype(np.uint8)[None]
    if image.mode in ("1", "L", "LA"):
        return np.asarray(image.convert("L"))[None]
    image.info.pop("transparency", None)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB")).transpose(2, 0, 1)
