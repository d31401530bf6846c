"""Each limit of docs/records.md, at its edge and just past it."""

import base64
import json

import numpy as np
import pytest
from PIL import Image

from monitor.domain.errors import Cause
from tests.support.records import decode, encoded, memory_under, npy, npz, rejection

MIB = 1 << 20
SMALL = {"max_size": "16KiB"}
TABLE = {"features": ["x"]}
PIXEL = base64.b64encode(encoded(Image.new("L", (1, 1)))).decode()


def as_json(**document):
    return json.dumps(document, separators=(",", ":")).encode()


def record_of(size):
    return npy(np.zeros((1, size - 128), np.uint8))


def expanding_to(size):
    return npz(inputs=np.zeros((1, size), np.uint8), compressed=True)


def samples(count):
    return npy(np.zeros(count, np.uint8))


def tiny_images(count):
    return npz(inputs=np.zeros((count, 1, 1, 1), np.uint8), compressed=True)


def texts(count):
    return as_json(instances=["a"] * count)


def text_of(length):
    return as_json(instances=["a" * length])


def logged(count):
    return b'{"instances": [1]}\n' * count


def image_of(width):
    return encoded(Image.new("L", (width, 1)))


def numbers(count):
    return as_json(instances=[0] * count)


def axes(count):
    return npy(np.zeros([1] * count))


def nesting(levels):
    return b'{"instances":[1],"note":' + b"[" * (levels - 1) + b"0" + b"]" * (levels - 1) + b"}"


def instances(count):
    return as_json(instances=[PIXEL] * count)


def elements(count):
    entry = {"name": "x", "datatype": "BYTES", "shape": [count], "data": [PIXEL] * count}
    return as_json(inputs=[entry])


def tensors(count):
    entry = {"datatype": "FP32", "shape": [1], "data": [1]}
    return as_json(inputs=[entry | {"name": str(number)} for number in range(count)])


def fields(count):
    """Two make the request, and the rest name outputs."""
    request = b"\x2a\x0c\x0a\x01x\x12\x05UINT8\x18\x01\x3a\x01\x07"
    return request + b"\x32\0" * (count - 2)


def rows(count):
    return b"x\n" + b"1\n" * count


def line_of(length):
    return b"x\n" + b"1".ljust(length - 1, b",") + b"\n"


def row_of(length):
    return b"x,note\n" + b'1,"\n"'.ljust(length - 1, b",") + b"\n"


def cell_of(length):
    return b"x,note\n1," + b"a" * length


def header_on(line):
    return b"title\n" * (line - 1) + b"x\n1\n"


LIMITS = {
    "record": (record_of, 64 * MIB, {}, Cause.OVERSIZED),
    "decoded array": (expanding_to, 4 * 4 * MIB, {"max_size": "4MiB"}, Cause.OVERSIZED),
    "samples": (samples, 1_000_000, {}, Cause.OVERSIZED),
    "samples of several axes": (tiny_images, 100_000, {}, Cause.OVERSIZED),
    "texts": (texts, 16_384, {}, Cause.OVERSIZED),
    "text": (text_of, MIB, {}, Cause.OVERSIZED),
    "requests of a log": (logged, 4096, {}, Cause.OVERSIZED),
    "decoded image": (image_of, 16 << 10, SMALL, Cause.OVERSIZED),
    "side": (image_of, MIB, {}, Cause.OVERSIZED),
    "parsed JSON": (numbers, 4085, SMALL, Cause.OVERSIZED),
    "axes": (axes, 8, {}, Cause.WRONG_SHAPE),
    "nesting": (nesting, 200, {}, Cause.MALFORMED),
    "V1 images": (instances, 4096, {}, Cause.OVERSIZED),
    "BYTES images": (elements, 4096, {}, Cause.OVERSIZED),
    "tensors": (tensors, 4096, {"input": "0"}, Cause.OVERSIZED),
    "protobuf fields": (fields, 65_536, {}, Cause.OVERSIZED),
    "rows": (rows, 1_000_000, TABLE, Cause.OVERSIZED),
    "line": (line_of, MIB, TABLE, Cause.OVERSIZED),
    "row over two lines": (row_of, MIB, TABLE, Cause.OVERSIZED),
    "cell": (cell_of, 131_072, TABLE, Cause.MALFORMED),
    "titles": (header_on, 30, TABLE, Cause.MALFORMED),
}


@pytest.mark.parametrize(("make", "limit", "settings", "cause"), LIMITS.values(), ids=LIMITS)
@pytest.mark.slow
def test_a_limit_is_where_the_manual_says(make, limit, settings, cause):
    assert len(decode(make(limit), **settings))
    past = make(limit + 1)
    with memory_under(14 * MIB):
        assert rejection(past, **settings).cause is cause


def test_a_name_over_200_characters_is_shortened():
    def segment(length):
        return decode(axes(1), headers={"segment": b"a" * length}).segment

    assert segment(200) == "a" * 200
    assert segment(201).startswith("a" * 187 + "…")
    assert len(segment(201)) == 200


def test_more_elements_than_the_shape_says_are_not_all_copied():
    value = as_json(
        inputs=[{"name": "x", "datatype": "BYTES", "shape": [1], "data": ["ab"] * 200_000}]
    )
    with memory_under(4 * MIB):
        assert rejection(value).cause is Cause.WRONG_SHAPE


def test_base64_of_many_short_lines_takes_little_memory():
    value = as_json(instances=[{"image": "ab\n" * 250_000}])
    with memory_under(6 * len(value)):
        assert rejection(value).cause is Cause.WRONG_TYPE


def test_json_lines_of_nested_cells_are_not_kept():
    value = (as_json(x=[[]] * 100) + b"\n") * 1000
    with memory_under(2 * MIB):
        assert "line 1, x" in str(rejection(value, **TABLE))
