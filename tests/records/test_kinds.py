"""Valid files of well-known kinds are read, or named. None is called damaged."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import tarfile
import wave
import zipfile

import numpy as np
import pyarrow.feather
import pytest
import scipy.io
import scipy.sparse
from google.protobuf.json_format import MessageToJson
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from structlog.testing import capture_logs
from tritonclient.grpc.service_pb2 import ModelInferRequest

from tests.records.clients import raw_request, typed_request
from tests.support.records import as_json, damaged, decode, encoded, npy, npz, outcome, rejection

PIXELS = np.arange(0, 240, 10, dtype=np.uint8).reshape(1, 1, 4, 6)
PICTURE = Image.fromarray(PIXELS[0, 0])
ROWS = np.arange(4, dtype=np.float32).reshape(2, 2)
FIRST, SECOND = ({"instances": [row]} for row in ROWS.tolist())


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, "<x/>")
    return buffer.getvalue()


def tarred(file):
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a.png"))


def recorded(file):
    with wave.open(file, "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))


UNREAD = {
    "gzip": (gzip.compress(b"x\n1\n"), "unpack"),
    "bzip2": (bz2.compress(b"x\n1\n"), "unpack"),
    "xz": (lzma.compress(b"x\n1\n"), "unpack"),
    "tar": (written(tarred), "unpack"),
    "zip": (zipped("a.png"), "unpack"),
    "xlsx": (zipped("xl/workbook.xml"), "save it as CSV"),
    "feather": (
        written(lambda file: pyarrow.feather.write_feather(pyarrow.table({"x": [1]}), file)),
        "Feather",
    ),
    "mat": (written(lambda file: scipy.io.savemat(file, {"x": ROWS})), "MATLAB"),
    "wav": (written(recorded), "audio"),
    "pdf": (encoded(PICTURE, "PDF"), "PDF"),
    "JPEG 2000": (encoded(PICTURE, "JPEG2000"), "JPEG 2000"),
    "float TIFF": (encoded(PICTURE.convert("F"), "TIFF"), "floats"),
    "pickle": (pickle.dumps(ROWS), "pickle"),
    "UTF-16": (json.dumps(FIRST).encode("utf-16"), "UTF-8"),
    "Latin-1": ('{"instances": ["café"]}'.encode("latin-1"), "UTF-8"),
    "two arrays": (npy(ROWS) * 2, "several arrays"),
    "records": (npy(np.zeros(2, [("x", "f4")])), "not real numbers"),
    "sparse": (
        written(lambda file: scipy.sparse.save_npz(file, scipy.sparse.csr_array(ROWS))),
        "sparse",
    ),
    "Avro from a registry": (b"\0\0\0\0\7\x06abc\x02", "Avro"),
    "other protobuf": (ModelInferRequest(model_name="net").SerializeToString(), "other protobuf"),
    "other JSON": (as_json({"frames": [1]}), "'frames'"),
    "bare numbers": (as_json(ROWS.tolist()), "instances"),
    "answers beside inputs": (as_json({"frames": [1], "predictions": [0]}), "'frames'"),
}
LOGS = {
    "lines": as_json(FIRST, {"predictions": [1]}, SECOND),
    "list": as_json([FIRST, SECOND]),
    "indented": "".join(json.dumps(each, indent=2) for each in (FIRST, SECOND)).encode(),
    "from a registry": b"\0\0\0\0\7" + as_json({"instances": ROWS.tolist()}),
    "beside answers": as_json(FIRST, {"request": SECOND, "predictions": [0]}),
    **{
        f"{encode.__name__} as JSON": MessageToJson(
            ModelInferRequest.FromString(encode({"x": ROWS}))
        ).encode()
        for encode in (raw_request, typed_request)
    },
}


@pytest.mark.parametrize(("value", "advice"), UNREAD.values(), ids=UNREAD)
def test_what_is_not_read_is_named(value, advice):
    message = str(rejection(value))
    assert advice in message
    assert "damaged" not in message


@pytest.mark.parametrize("settings", [{}, {"features": ["age"]}])
@pytest.mark.parametrize(
    "value", [b"junk", b"not, an array", b"\xde\xad\xbe\xef", b"one\ntwo\n", b"\n\1\2", b"\1\2"]
)
def test_junk_is_not_called_a_table(value, settings):
    assert str(rejection(value, **settings)).startswith("the bytes are of no known format")


def test_a_table_of_other_columns_is_still_called_one():
    assert str(rejection(b"age,fee\n1,2\n")).startswith("the CSV has no column 'text'")


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "PPM", "BMP"])
def test_more_kinds_of_image(kind):
    assert (decode(encoded(PICTURE, kind)).inputs == PIXELS).all()


@pytest.mark.parametrize("value", LOGS.values(), ids=LOGS)
def test_requests_as_they_are_logged(value):
    assert decode(value).inputs.tolist() == ROWS.tolist()


def test_a_torn_line_of_a_log_costs_that_line():
    batch = decode(as_json(FIRST) + b'\n{"instances": [[\n' + as_json(SECOND))
    assert (batch.inputs.tolist(), batch.bad_rows.count) == (ROWS.tolist(), 1)


@given(st.sampled_from(list(LOGS.values())).flatmap(damaged))
def test_a_damaged_log_is_a_rejection_at_worst(value):
    outcome(value)


@pytest.mark.parametrize("save", [npy, lambda pixels: encoded(Image.fromarray(pixels[0, 0]))])
def test_twelve_bits_draw_a_message_until_they_are_stated(save):
    value = save(PIXELS.astype(np.uint16) << 4)
    with capture_logs() as said:
        decode(value)
        assert np.array_equal(decode(value, bit_depth=12).inputs, PIXELS)
    assert ["records.bit_depth: 12" in line["event"] for line in said] == [True]
    assert "10 bits cannot hold" in str(rejection(value, bit_depth=10))


def test_sixteen_bits_in_full_use_draw_no_message():
    with capture_logs() as said:
        batch = decode(encoded(Image.fromarray(PIXELS[0, 0].astype(np.uint16) << 8)))
    assert (batch.inputs.tolist(), said) == (PIXELS.tolist(), [])


def test_two_million_tiny_images_are_refused_by_their_header():
    value = npz(inputs=np.zeros((2_000_000, 1, 1, 1), np.uint8), compressed=True)
    assert "2,000,000 samples" in str(rejection(value))
