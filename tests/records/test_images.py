import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from monitor.domain.errors import BadRecord, Cause
from tests.support.records import damaged, decode, encoded, outcome, rejection

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 3), dtype=np.uint8)
COLOUR = Image.fromarray(PIXELS)
GREY = Image.fromarray(PIXELS[..., 0])


@pytest.mark.parametrize(
    "value",
    [
        encoded(COLOUR),
        encoded(COLOUR, "BMP"),
        encoded(COLOUR, "WEBP", lossless=True),
        encoded(COLOUR.convert("RGBA")),
        encoded(COLOUR.quantize(), transparency=bytes(range(24))),
    ],
    ids=["rgb", "bmp", "webp", "rgba", "palette"],
)
def test_colour_is_rgb_channels_first(value):
    batch = decode(value, layout="NHWC")
    assert np.array_equal(batch.inputs, PIXELS.transpose(2, 0, 1)[None])
    assert (batch.inputs.dtype, batch.layout) == (np.uint8, "NCHW")


@pytest.mark.parametrize(
    "image",
    [GREY, GREY.convert("LA"), Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257)],
    ids=["grey", "with alpha", "16-bit"],
)
def test_grey_has_one_channel(image):
    assert np.array_equal(decode(encoded(image)).inputs, PIXELS[None, None, ..., 0])


def test_cmyk_keeps_its_colour():
    orange = Image.new("RGB", (8, 8), (250, 120, 10)).convert("CMYK")
    pixel = decode(encoded(orange, "JPEG")).inputs[0, :, 0, 0]
    assert pixel.tolist() == pytest.approx([250, 120, 10], abs=2)


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_exif_rotation_is_undone(kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    lying, upright = decode(encoded(COLOUR, kind)), decode(encoded(COLOUR, kind, exif=exif))
    assert np.array_equal(upright.inputs, np.rot90(lying.inputs, -1, axes=(2, 3)))


def test_a_faulty_exif_tag_costs_neither_the_image_nor_its_rotation():
    turned = struct.pack("<HHII", ExifTags.Base.Orientation, 3, 1, 6)
    text_for_a_number = struct.pack("<HHI4s", ExifTags.Base.XResolution, 2, 3, b"72")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + turned + text_for_a_number + bytes(4)
    plain = decode(encoded(COLOUR)).inputs
    assert np.array_equal(decode(encoded(COLOUR, exif=exif)).inputs, np.rot90(plain, -1, (2, 3)))
    assert np.array_equal(decode(encoded(COLOUR, exif=b"Exif\0\0unreadable")).inputs, plain)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9000, 12_000, 1 << 30])
def test_a_bomb_is_refused_by_its_header(side):
    png = encoded(COLOUR)
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    bomb = png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    assert rejection(bomb).cause is Cause.OVERSIZED


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_no_part_of_an_unsettled_image_decodes(kind):
    value = encoded(COLOUR, kind)
    parts = (outcome(value[:end], settled=False) for end in range(len(value)))
    assert all(isinstance(part, BadRecord) for part in parts)
    assert len(decode(value, settled=False)) == 1
    assert rejection(value[: len(value) // 2]).cause is Cause.MALFORMED


@given(damaged(encoded(COLOUR)) | damaged(encoded(COLOUR, "JPEG")) | st.binary())
def test_damage_is_a_rejection_at_worst(value):
    outcome(value, max_size="64KiB")
